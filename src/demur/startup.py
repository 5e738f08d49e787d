"""A stage does little work and then ends, so the time that it takes to start counts."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder


@contextmanager
def long_lived() -> Iterator[None]:
    """What is made in here lasts until the process ends, so the collector need not search it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _WithoutPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def spare_pandas() -> None:
    """Arrow imports pandas on first use, only to recognise its types, and asks just once."""
    import pyarrow

    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)
