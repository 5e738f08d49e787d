"""Which class a state dict belongs to, found by reading the Python files near it."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

UNKNOWN = "???"
CLASS_COUNT = re.compile(r"((n|num|nb|out)_?)?(classes|labels|outputs)")
WRAPPER = re.compile(r"^((module|model|net|_orig_mod)\.)+")
# The blocks in each of the four stages, and whether they are bottlenecks.
RESNETS = {
    (2, 2, 2, 2, False): "resnet18",
    (3, 4, 6, 3, False): "resnet34",
    (3, 4, 6, 3, True): "resnet50",
    (3, 4, 23, 3, True): "resnet101",
}


def _tree(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.parse("")


def _constructors(folder: Path) -> Iterator[tuple[Path, str, ast.FunctionDef]]:
    for path in sorted(folder.glob("*.py")):
        for kind in _tree(path).body if path.stem.isidentifier() else ():
            for method in kind.body if isinstance(kind, ast.ClassDef) else ():
                if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                    yield path, getattr(kind, "name", ""), method


def _attributes(method: ast.FunctionDef) -> set[str]:
    nodes = (node for node in ast.walk(method) if isinstance(node, ast.Attribute))
    return {node.attr for node in nodes if isinstance(node.ctx, ast.Store)}


def _arguments(method: ast.FunctionDef, outputs: int) -> dict[str, Any]:
    """Those that count the classes, and those without a default."""
    names = [each.arg for each in method.args.args[1:]]
    required = names[: len(names) - len(method.args.defaults)]
    counts = {name: outputs or UNKNOWN for name in names if CLASS_COUNT.fullmatch(name)}
    return dict.fromkeys(required, UNKNOWN) | counts


def _with_imports(path: Path) -> dict[str, Path]:
    """The file, and the files and packages beside it that it imports."""
    found, waiting = {}, [path]
    while waiting:
        file = waiting.pop()
        if (name := file.relative_to(path.parent).as_posix()) in found:
            continue
        found[name] = file
        for node in ast.walk(_tree(file)):
            modules = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            for top in filter(None, (module.partition(".")[0] for module in modules)):
                waiting += [*path.parent.glob(f"{top}.py"), *path.parent.glob(f"{top}/**/*.py")]
    return found


def _resnet(names: Collection[str]) -> str | None:
    blocks = [{n.split(".")[1] for n in names if n.startswith(f"layer{s}.")} for s in (1, 2, 3, 4)]
    shape: Any = (*map(len, blocks), "layer1.0.conv3.weight" in names)
    return RESNETS.get(shape) if "fc.weight" in names else None


def find_module(
    state: Mapping[str, Any], outputs: int, folders: Sequence[Path]
) -> tuple[dict[str, Any] | None, dict[str, Path]]:
    """The `module` of model.yaml, if exactly one class fits, and the files that it needs."""
    bare = [WRAPPER.sub("", name) for name in state]
    for names in (bare, [name.removeprefix("module.") for name in state]):
        parts = {name.partition(".")[0] for name in names}
        for folder in folders:
            fits = [each for each in _constructors(folder) if parts <= _attributes(each[2])]
            if len(fits) == 1:
                path, kind, method = fits[0]
                module = {"_target_": f"{path.stem}.{kind}", **_arguments(method, outputs)}
                return module, _with_imports(path)
    if resnet := _resnet(bare):
        return {"_target_": f"torchvision.models.{resnet}", "num_classes": outputs or UNKNOWN}, {}
    return None, {}
