"""The config section `engine`."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from demur.config_base import Section


class EngineConfig(Section):
    name: Literal["local", "dask"]
    device: str
    batch_size: PositiveInt
    shard_size: PositiveInt
    decode_threads: NonNegativeInt | None
    cache_gb: NonNegativeFloat = 10
    address: str | None = None
    workers: PositiveInt = 2
