defaults: [newton, _self_]

method: matrix
