defaults: [newton, _self_]

method: bias
