"""The config section `engine`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveInt


class EngineConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: Literal["local", "dask"]
    device: str
    batch_size: PositiveInt
    shard_size: PositiveInt
    decode_threads: NonNegativeInt | None
    cache_gb: NonNegativeFloat = 10
    address: str | None = None
    workers: PositiveInt = 2
