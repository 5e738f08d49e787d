defaults: [standard, _self_]

unseen_source: review
spot_check_share: 0.02
