"""Import the code in a model folder as it stands there, whatever Python remembers of it."""

import importlib
import site
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from threading import RLock
from types import CodeType, ModuleType

_IMPORTING = RLock()


class _FromSource(SourceFileLoader):
    """Python trusts __pycache__ for a source of the same size and time, though it was edited."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _lies_in(spec: ModuleSpec | None, *folders: str) -> bool:
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(Path(place).is_relative_to(each) for place in places for each in folders)


def _is_installed(spec: ModuleSpec | None) -> bool:
    return _lies_in(spec, *site.getsitepackages(), site.getusersitepackages())


@dataclass
class _Finder:
    """Finds the folder's modules and notes their names. An environment may lie in the folder."""

    root: str
    found: set[str] = field(default_factory=set)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not spec or not _lies_in(spec, self.root) or _is_installed(spec):
            return None
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FromSource(name, spec.loader.path)
        self.found.add(name)
        return spec


def _namesakes(root: str) -> list[str]:
    """The caller's own loaded modules that would stand in for the folder's, such as its `net`."""
    names = {path.name.removesuffix(".py") for path in Path(root).iterdir()} & sys.modules.keys()
    taken = {
        name
        for name in names - {"demur", "__main__", *sys.stdlib_module_names}
        if _lies_in(PathFinder.find_spec(name), root)
        and not _is_installed(getattr(sys.modules[name], "__spec__", None))
    }
    return [name for name in list(sys.modules) if name.partition(".")[0] in taken]


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Its modules are forgotten afterwards, since two versions of a model share their names."""
    finder = _Finder(str(folder.resolve()))
    with _IMPORTING:
        sys.path.insert(0, finder.root)
        importlib.invalidate_caches()
        set_aside = {name: sys.modules.pop(name) for name in _namesakes(finder.root)}
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            sys.path.remove(finder.root)
            for name in finder.found:
                sys.modules.pop(name, None)
            sys.modules.update(set_aside)
