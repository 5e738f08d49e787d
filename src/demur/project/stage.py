"""The names that the stage scripts of demur 0.1.0 import from here."""

from demur.pipeline.stage import CONF, PARAMS, WORK, environment, link_library, stage

__all__ = ["CONF", "PARAMS", "WORK", "environment", "link_library", "stage"]
