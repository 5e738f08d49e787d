"""A first model.yaml for weights that have none."""
