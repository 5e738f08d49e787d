defaults: [newton, _self_]

by_source: true
