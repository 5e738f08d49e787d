"""Only for the stage scripts of 0.1.0."""

from demur.models.config import EngineConfig as EngineConfig
