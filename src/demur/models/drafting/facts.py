"""What a file of weights says about its model. No code of the user's is run to find out."""

import ast
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.files import visible_files
from demur.models.drafting.class_search import find_module
from demur.models.loading import cause_of

SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar", ".pt2", ".ts", ".onnx")
CLASS_KEYS = ("classes", "class_names", "class_to_idx", "idx_to_class", "id2label", "names")


@dataclass(frozen=True)
class Facts:
    """None is unknown. `companions` are the files that the weights need, by their names."""

    format: str | None = None
    outputs: int | None = None
    classes: list[str] | None = None
    channels: int | None = None
    size: tuple[int, int] | None = None
    channels_last: bool = False
    takes_bytes: bool = False
    weight_keys: Sequence[str] = ()
    module: dict[str, Any] | None = None
    companions: dict[str, Path] = field(default_factory=dict)


def weight_files(folder: Path) -> list[Path]:
    return [folder / name for name in visible_files(folder) if name.lower().endswith(SUFFIXES)]


def _class_names(stored: Mapping[str, Any], outputs: int | None) -> list[str] | None:
    """From a list, or from a mapping between names and indices in either direction."""
    for names in map(stored.get, CLASS_KEYS):
        if isinstance(names, Mapping):
            by_name = all(isinstance(value, int) for value in names.values())
            places = {str(v): k for k, v in names.items()} if by_name else names
            places = {str(index): name for index, name in places.items()}
            names = [places.get(str(index)) for index in range(len(places))]
        if isinstance(names, list | tuple) and None not in names and len(names) > 1:
            return (
                [str(name) for name in names]
                if len(names) == max(outputs or len(names), 2)
                else None
            )
    return None


def _known(side: Any) -> int | None:
    return side if isinstance(side, int) and side > 0 else None


def _of_input(shape: Sequence[Any], channels_last: bool = False) -> dict[str, Any]:
    if len(shape) != 4:
        return {}
    channels, height, width = map(_known, (shape[3], *shape[1:3]) if channels_last else shape[1:])
    return {"channels": channels, "size": (height, width) if height and width else None}


def _of_weights(state: Mapping[str, Any]) -> tuple[int | None, int | None]:
    """The channels of the first convolution and the outputs of the last layer, in saved order."""
    shapes = [tuple(t.shape) for name, t in state.items() if name.endswith("weight") and t.ndim > 1]
    channels = next((shape[1] for shape in shapes if len(shape) == 4), None)
    return channels if channels in (1, 3) else None, shapes[-1][0] if shapes else None


def _onnx(path: Path) -> Facts:
    from demur.models.formats.onnx import open_session, takes_channels_last

    session = open_session(path, "cpu")
    image, stored = session.get_inputs()[0], {}
    for key, text in session.get_modelmeta().custom_metadata_map.items():
        with suppress(ValueError, SyntaxError):
            stored[key] = ast.literal_eval(text)
    outputs, last = (
        _known([0, *session.get_outputs()[0].shape[1:]][-1]),
        takes_channels_last(image.shape),
    )
    # A large model keeps its tensors in files beside it, whose names stand in the graph.
    graph = path.read_bytes()
    beside = [each for each in path.parent.iterdir() if each.is_file() and each != path]
    return Facts(
        "onnx",
        outputs,
        _class_names(stored, outputs),
        **_of_input(image.shape, last),
        channels_last=last,
        takes_bytes=image.type == "tensor(uint8)",
        companions={e.name: e for e in beside if _names_file(graph, e.name.encode())},
    )


def _names_file(graph: bytes, name: bytes) -> bool:
    return len(name) < 128 and b"location\x12" + bytes([len(name)]) + name in graph


def _export(path: Path) -> Facts:
    import torch

    from demur.models.formats.export import input_shape

    program = torch.export.load(path)
    output = next(
        n for n in program.graph.nodes if n.name == program.graph_signature.user_outputs[0]
    )
    outputs = _known([0, *output.meta["val"].shape[1:]][-1])
    return Facts("export", outputs, **_of_input(input_shape(program)))


def _torchscript(path: Path) -> Facts:
    import torch

    module = torch.jit.load(path, map_location="cpu")  # type: ignore[no-untyped-call]
    channels, outputs = _of_weights(module.state_dict())
    return Facts("torchscript", outputs, channels=channels)


def _checkpoint(path: Path, code_folders: Sequence[Path]) -> Facts:
    from demur.models.formats.checkpoint import read_checkpoint, sets_of_weights, weights_in

    checkpoint = read_checkpoint(path)
    keys = sets_of_weights(checkpoint)
    state = weights_in(checkpoint, keys[0] if len(keys) > 1 else None, path)
    channels, outputs = _of_weights(state)
    # safetensors sorts the names, so its last layer need not be the model's.
    outputs = None if path.suffix == ".safetensors" else outputs
    classes = _class_names(checkpoint, outputs)
    module, companions = find_module(state, outputs or len(classes or ()), code_folders)
    choice = keys if len(keys) > 1 else ()
    return Facts(
        "torch",
        outputs,
        classes,
        channels,
        weight_keys=choice,
        module=module,
        companions=companions,
    )


def facts_of(path: Path, code_folders: Sequence[Path]) -> Facts:
    """`code_folders` are where the class that the weights belong to may be defined."""
    try:
        if path.suffix.lower() == ".onnx":
            return _onnx(path)
        parts = set()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts = {name.rpartition("/")[2] for name in archive.namelist()}
        if "archive_format" in parts or path.suffix == ".pt2":
            return _export(path)
        return _torchscript(path) if "constants.pkl" in parts else _checkpoint(path, code_folders)
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(
            f"{path} cannot be read as a model ({cause_of(error)}). Give a torch checkpoint, a "
            "torch.export, TorchScript or ONNX file, or a model folder."
        ) from None
