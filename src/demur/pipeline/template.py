"""The project files that ship with demur."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
FILES = (
    "conf",
    "stages",
    "dvc.yaml",
    "params.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
)
DEMO_FILES = ("data/demo/dvc.yaml", "data/demo/params.yaml")


def template_root() -> Path:
    """A wheel carries the files inside the package. In a checkout they are the checkout's own."""
    packaged = PACKAGE / "template"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]
