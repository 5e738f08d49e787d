defaults: [newton, _self_]

solver: golden
