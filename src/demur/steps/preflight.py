"""Refuse options that cannot fit the model and data, before any model runs."""

from demur.steps.config import Config


def check_options(config: Config) -> None:
    """Nothing is read unless an option names a class or a source, or needs pictures."""
