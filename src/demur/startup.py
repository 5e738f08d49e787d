"""A stage does little work and then ends, so the time that it takes to start counts."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from pathlib import Path
from typing import Any


def on_first_use(
    package: dict[str, Any], names_by_module: dict[str, list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, so that importing one part does not load all."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(import_module(f".{homes[name]}", package["__name__"]), name)
        return package[name]

    return get, lambda: sorted({*package, *homes})


def start_stage(*scripts: str) -> None:
    """If this process is one of `scripts`, it begins with imports, which leave no garbage.

    `finish_starting` ends this.
    """
    if any(map(Path(getattr(sys.modules["__main__"], "__file__", "")).match, scripts)):
        gc.disable()
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # spares a scan of every package


def finish_starting() -> None:
    """What has been made so far lasts until the process ends, so the collector can pass it by."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


@contextmanager
def long_lived() -> Iterator[None]:
    """What is made in here lasts until the process ends, so the collector need not search it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            finish_starting()


def share_memory_with_numpy() -> None:
    """With one allocator, each reuses what the other has freed. Arrow asks once, on import."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


class _WithoutPandas:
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


def defer_numpy_tools() -> None:
    """SciPy imports all of numpy, with a Fortran wrapper and test helpers that it never calls."""
    import numpy

    for name in ("numpy.f2py", "numpy.testing"):
        if name not in sys.modules and (spec := find_spec(name)) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            spec.loader.exec_module(module := sys.modules.setdefault(name, module_from_spec(spec)))
            setattr(numpy, name.removeprefix("numpy."), module)
