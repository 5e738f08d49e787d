"""Rows to review as tasks for Label Studio, and the config of the project that shows them."""

import base64
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from demur.files import write_text
from demur.inputs.images import Unreadable, decode
from demur.live.decide.queue import Entry
from demur.live.decide.reasons import field_in_words, in_words
from demur.policy.wrong import EMPTY, NONE_OF_THESE, UNSURE
from demur.serving.reading import plain

# Label Studio refuses an import of over 250 MB, and is slow well before that.
FILE_BYTES = 50_000_000
PICTURE_BYTES, PICTURE_SIDE = 1_000_000, 2000
BROWSERS_SHOW = {b"\xff\xd8\xff": "jpeg", b"\x89PN": "png"}
# XML cannot hold control characters, so their pictures stand in. To Label Studio, $ is a variable.
STAND_INS = {code: 0x2400 + code for code in range(32)} | {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}
STAND_INS[ord("$")] = ord("\N{FULLWIDTH DOLLAR SIGN}")
CONTROL, OTHER_CLASS = "label", "new_class"
# A task of fields lists them under ASKED, and has these two controls for each, numbered from 0.
ASKED, VALUE, MARK, CONFIRMED = "asked", "value_", "mark_", "right as read"
# The keys that Label Studio leaves free for answers. More answers than this get a search box.
DIGITS, LETTERS = "1234567890", "qwetasdfgzxcvbyiopjklnm"
INSTRUCTION = f"Pick the class, '{NONE_OF_THESE}' if none fits, or '{UNSURE}' if you cannot tell."
# Each photo gets a tag of its own, since one tag with a `valueList` shows one photo at a time.
PHOTOS = """\
  <Repeater on="$images"
    style="display: grid; gap: 8px; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr))">
    <Image name="photo_{{idx}}" value="$images[{{idx}}]" maxHeight="65vh"
      zoom="true" zoomControl="true" rotateControl="true"/>
  </Repeater>
"""
CONFIG = """\
<View>
  <Text name="about" value="$about"/>
  <Header size="5" value="{instruction}"/>
  <{tag} name="{control}" toName="about" required="true" requiredMessage="{instruction}"
    {options}>
{choices}  </{tag}>
{more}{photos}</View>
"""
NAME_BOX = f"""\
  <TextArea name="{OTHER_CLASS}" toName="about" rows="1" maxSubmissions="1" editable="true"
    placeholder="With '{NONE_OF_THESE}', you may name the class here"/>
"""
# The flat exports drop a repeated control unless its `toName` holds a declared `indexFlag`.
FIELD_CONFIG = f"""\
<View>
  <Text name="about" value="$about"/>
  <View style="display: flex; flex-wrap: wrap; gap: 16px; align-items: start">
  <View style="flex: 1 1 300px; position: sticky; top: 0">
{PHOTOS}  </View>
  <View style="flex: 1 1 300px">
  <Repeater on="${ASKED}" indexFlag="{{{{idx}}}}">
    <Header size="4" value="${ASKED}[{{{{idx}}}}].field"/>
    <Text name="said_{{{{idx}}}}" value="${ASKED}[{{{{idx}}}}].said"/>
    <TextArea name="{VALUE}{{{{idx}}}}" toName="said_{{{{idx}}}}" rows="1" maxSubmissions="1"
      editable="true" placeholder="Type the value as the picture has it"/>
    <Choices name="{MARK}{{{{idx}}}}" toName="said_{{{{idx}}}}"
      value="${ASKED}[{{{{idx}}}}].choices" choice="single" showInline="true"/>
  </Repeater>
  </View>
  </View>
</View>
"""
Read = Callable[[str], bytes] | None
OPTIONS = {
    "choices": 'choice="single-radio" showInline="true"',
    "taxonomy": 'maxUsages="1" placeholder="Type to find a class"',
}


def choice(name: str) -> str:
    """A class as Label Studio shows it, and as its answers come back."""
    return name.translate(STAND_INS)


def _offered(classes: Sequence[str]) -> list[str]:
    own = set(map(plain, classes))
    return [*classes, *(name for name in (NONE_OF_THESE, UNSURE) if plain(name) not in own)]


def _kind(classes: Sequence[str]) -> str:
    """The control that takes the answer: buttons, or a list with a search box."""
    return "choices" if len(classes) + 2 <= len(LETTERS) else "taxonomy"


def _keys(names: Sequence[str]) -> list[str]:
    """A class such as 2, grade_2 or B has that key. Beside numbered classes, others get letters."""
    signs = [re.findall(r"\d+|^[a-z]$", plain(name)) for name in names]
    numbered = any(sign.isdecimal() for found in signs for sign in found)
    hints = [re.sub(r"^0+(?=\d)", "", " ".join(found)) for found in signs]
    own = {key for key in DIGITS + LETTERS if hints.count(key) == 1}
    free = (key for key in DIGITS * (not numbered) + LETTERS if key not in own)
    return [hint if hint in own else next(free) for hint in hints]


def _config(classes: Sequence[str], open_list: bool) -> str:
    """It depends on the classes alone, so one project serves every day."""
    names, kind = _offered(classes), _kind(classes)
    keys = [f' hotkey="{key}"' for key in _keys(names)] if kind == "choices" else [""] * len(names)
    choices = "".join(
        f"    <Choice value={quoteattr(choice(name))}{key}/>\n"
        for name, key in zip(names, keys, strict=True)
    )
    control = {"tag": kind.title(), "control": CONTROL, "options": OPTIONS[kind]}
    control |= {"more": NAME_BOX * open_list, "photos": PHOTOS}
    return CONFIG.format(instruction=INSTRUCTION, choices=choices, **control)


def _data_uri(content: bytes) -> str:
    """The picture travels inside the task, so that no file server is needed."""
    # Even a file that is sent as it is gets decoded, so that no task holds a damaged one.
    image, kind = decode(content), BROWSERS_SHOW.get(content[:3])
    if not kind or len(content) > PICTURE_BYTES:
        kind = "jpeg"
        image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        image.save(buffer := io.BytesIO(), "JPEG", quality=85)
        content = buffer.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _pictures(entries: Sequence[Entry], read: Read) -> tuple[list[str], list[Entry]]:
    """Those that can be shown, and the entries of the others."""
    images, absent = [], []
    for entry in entries:
        try:
            images += [_data_uri(read(entry.image))] if read else []
        except Unreadable:
            absent.append(entry)
    return images, absent


def _field_task(entries: Sequence[Entry], read: Read) -> dict[str, Any]:
    """Nothing is preselected, so that no value is confirmed by pressing Submit."""
    (images, absent), first = _pictures(entries[:1], read), entries[0]
    lost = f" The file {first.image} cannot be opened." * bool(absent)

    def asked(entry: Entry) -> dict[str, Any]:
        choices = [*[CONFIRMED] * (entry.predicted is not None), EMPTY, UNSURE]
        return {
            "field": choice(entry.field or "(a field without a name)"),
            "said": field_in_words(entry),
            "choices": [{"value": each} for each in choices],
        }

    data = {
        "item": " ".join(entry.item for entry in entries),
        "receipt_id": first.receipt_id,
        "about": f"Receipt {first.receipt_id} ({first.image}).{lost}",
        ASKED: [*map(asked, entries)],
        "images": images,
    }
    return {"data": data}


def _task(entries: Sequence[Entry], kind: str, read: Read, open_list: bool) -> dict[str, Any]:
    images, absent = _pictures(entries, read)
    names, why = ", ".join(entry.image for entry in entries), in_words(entries, absent, open_list)
    data = {
        "item": " ".join(entry.item for entry in entries if entry.item),
        "receipt_id": entries[0].receipt_id,
        "about": f"Receipt {entries[0].receipt_id} ({names}). {why}",
        "images": images,
    }
    surest = max(entries, key=lambda entry: entry.confidence or 0)
    if surest.predicted is None:
        return {"data": data}
    if kind == "taxonomy":
        # Once this control holds its one answer it ignores a click on another, so it starts empty.
        return {"data": data | {"about": f"{data['about']} The model says '{surest.predicted}'."}}
    value = {"choices": [choice(surest.predicted)]}
    result = {"from_name": CONTROL, "to_name": "about", "type": kind, "value": value}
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


def _write(folder: Path, config: str, tasks: Iterable[dict[str, Any]]) -> None:
    write_text(folder / "config.xml", config)
    for number, part in enumerate(_files(map(json.dumps, tasks)), 1):
        write_text(folder / f"tasks-{number:03}.json", "[\n" + ",\n".join(part) + "\n]\n")


def write_field_tasks(folder: Path, entries: Sequence[Entry], read: Read) -> None:
    """A task holds one picture, once, with those of its fields that are asked for."""
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        groups.setdefault((entry.receipt_id, entry.image), []).append(entry)
    _write(folder, FIELD_CONFIG, (_field_task(group, read) for group in groups.values()))


def write_tasks(
    folder: Path,
    entries: Sequence[Entry],
    classes: Sequence[str],
    read: Read,
    by_receipt: bool,
    open_list: bool = False,
) -> None:
    """A task gets one answer, so it holds a whole receipt only if that has one label.

    An entry without an item is shown with its receipt, but the answer is not for it. With an
    `open_list`, reviewers may name further classes.
    """
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.receipt_id if by_receipt else entry.item, []).append(entry)
    tasks = (_task(group, _kind(classes), read, open_list) for group in groups.values())
    _write(folder, _config(classes, open_list), tasks)
