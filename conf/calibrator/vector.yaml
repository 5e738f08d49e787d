defaults: [newton, _self_]

method: vector
