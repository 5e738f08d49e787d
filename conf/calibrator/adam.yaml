defaults: [newton, _self_]

solver: adam
