# For large data: everything but the logits and splits.
defaults: [full, _self_]

log_logits: false
