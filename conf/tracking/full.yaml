uri: ???
experiment: demur
registered_model: demur
log_logits: true
