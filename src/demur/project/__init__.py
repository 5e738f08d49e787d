"""What the stage scripts of projects made by demur 0.1.0 import. New code uses `pipeline`."""
