defaults: [newton, _self_]

method: auto
