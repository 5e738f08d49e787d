"""The project files that ship with demur."""

import re
from pathlib import Path

from demur.files import visible_files
from demur.pipeline import pin
from demur.source import PACKAGE

# Lists of patterns, to which a line can be added without harm to the others.
PATTERN_FILES = (".dvc/.gitignore", ".dvcignore", ".gitattributes", ".gitignore")
UPGRADED = ("conf", "stages", "dvc.yaml", "constraints.txt", *PATTERN_FILES)
FILES = (*UPGRADED, "params.yaml", ".dvc/config")
DEMO_FILES = ("data/demo/dvc.yaml", "data/demo/params.yaml")


def template_root() -> Path:
    """A wheel carries the files inside the package. In a checkout they are the checkout's own."""
    packaged = PACKAGE / "template"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


def contents(*entries: str) -> dict[str, str]:
    """The text of these files and folders as a made project has it, which has no src/ to watch."""
    root, texts = template_root(), {}
    for entry in entries:
        for name in [f"{entry}/{each}" for each in visible_files(root / entry)] or [entry]:
            text = (root / name).read_text("utf-8")
            if name.endswith("dvc.yaml"):
                text = re.sub(r"(?m)^ *- (\.\./)+src/demur.*\n", "", text)
                text = re.sub(r"(?m)- src/demur$", f"- {pin.NAME}", text)
            texts[name] = text
    return texts
