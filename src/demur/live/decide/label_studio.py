"""Rows to review as tasks for Label Studio, and the config of the project that shows them."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from demur.files import write_text
from demur.inputs.images import Unreadable, decode
from demur.live.decide.queue import Entry

# Label Studio refuses an import of over 250 MB, and is slow well before that.
FILE_BYTES = 50_000_000
PICTURE_BYTES, PICTURE_SIDE = 1_000_000, 2000
BROWSERS_SHOW = {b"\xff\xd8\xff": "jpeg", b"\x89PN": "png"}
# XML cannot hold control characters, so their pictures stand in. To Label Studio, $ is a variable.
STAND_INS = {code: 0x2400 + code for code in range(32)} | {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}
STAND_INS[ord("$")] = ord("\N{FULLWIDTH DOLLAR SIGN}")


def choice(name: str) -> str:
    """A class as Label Studio shows it, and as its answers come back."""
    return name.translate(STAND_INS)


def _config(classes: Sequence[str], target: str) -> str:
    names = [*classes, *["unsure"] * ("unsure" not in classes)]
    choices = "".join(f"    <Choice value={quoteattr(choice(name))}/>\n" for name in names)
    pictures = '  <Image name="images" valueList="$images" maxHeight="70vh"/>\n'
    return (
        '<View>\n  <Text name="about" value="$about"/>\n'
        f'  <Choices name="label" toName="{target}" choice="single" showInline="true">\n'
        f"{choices}  </Choices>\n{pictures * (target == 'images')}</View>\n"
    )


def _data_uri(content: bytes) -> str:
    """The picture travels inside the task, so that no file server is needed."""
    kind = BROWSERS_SHOW.get(content[:3])
    if not kind or len(content) > PICTURE_BYTES:
        image, kind = decode(content), "jpeg"
        image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        image.save(buffer := io.BytesIO(), "JPEG", quality=85)
        content = buffer.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _task(entries: Sequence[Entry], read: Callable[[str], bytes] | None) -> dict[str, Any]:
    first, reasons = entries[0], dict.fromkeys(entry.reason for entry in entries)
    names = ", ".join(entry.image for entry in entries)
    data: dict[str, Any] = {
        "item": " ".join(entry.item for entry in entries),
        "receipt_id": first.receipt_id,
        "about": f"Receipt {first.receipt_id} ({names}): {'; '.join(reasons)}",
    }
    if read:
        data["images"] = []
        for entry in entries:
            with suppress(Unreadable):  # its reason says so
                data["images"].append(_data_uri(read(entry.image)))
    surest = max(entries, key=lambda entry: entry.confidence or 0)
    if surest.predicted is None:
        return {"data": data}
    answer = {"from_name": "label", "to_name": "images" if read else "about", "type": "choices"}
    result = answer | {"value": {"choices": [choice(surest.predicted)]}}
    return {"data": data, "predictions": [{"model_version": "demur", "result": [result]}]}


def _files(tasks: Iterable[str]) -> Iterator[list[str]]:
    """At least one, each with the tasks that it has room for."""
    part: list[str] = []
    size = 0
    for task in tasks:
        if part and size + len(task) > FILE_BYTES:
            yield part
            part, size = [], 0
        part.append(task)
        size += len(task) + 2
    yield part


def write_tasks(
    folder: Path,
    entries: Sequence[Entry],
    classes: Sequence[str],
    read: Callable[[str], bytes] | None,
    by_receipt: bool,
) -> None:
    """A task gets one answer, so it holds a whole receipt only if that has one label."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.receipt_id if by_receipt else entry.item, []).append(entry)
    write_text(folder / "config.xml", _config(classes, "images" if read else "about"))
    tasks = (json.dumps(_task(group, read)) for group in groups.values())
    for number, part in enumerate(_files(tasks), 1):
        write_text(folder / f"tasks-{number:03}.json", "[\n" + ",\n".join(part) + "\n]\n")
