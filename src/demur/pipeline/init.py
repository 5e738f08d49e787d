"""`demur init`: a new project, made from the files that ship with demur."""

import json
import os
from pathlib import Path

from demur.errors import InputError, listing
from demur.files import write_text
from demur.pipeline import pin
from demur.pipeline.model_folder import plan_model_folder
from demur.pipeline.template import DEMO_FILES, FILES, UPGRADED, contents
from demur.pipeline.tools import run


def _path_from(project: Path, path: Path) -> str:
    """Relative inside the project. Outside it absolute, which queued experiments need."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    path, project = Path(os.path.abspath(path)), Path(os.path.abspath(project))
    return (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()


def _contents(paths: dict[str, str]) -> dict[str, str]:
    texts = contents(*FILES, *(() if paths else DEMO_FILES))
    lines = texts["params.yaml"].splitlines()
    for key, path in paths.items():
        at = next(index for index, line in enumerate(lines) if line.startswith(f"{key}:"))
        lines[at] = f"{key}: {json.dumps(path, ensure_ascii=False)}"
    return texts | {"params.yaml": "\n".join(lines) + "\n"}


def init(project: Path, model: Path | None, receipts: Path | None) -> list[str]:
    """Make the project, and return what the user should know. No existing file is changed."""
    given = {"model": model, "receipts": receipts}
    paths = {key: _path_from(project, path) for key, path in given.items() if path}
    draft = plan_model_folder(project, model, receipts) if model and receipts else None
    if draft and draft.copies:
        paths["model"] = draft.folder.name
    texts = _contents(paths)
    existing = [name for name in [*texts, pin.NAME] if os.path.lexists(project / name)]
    # A repository's own ignore files, DVC settings and pins can stay, but not another pipeline.
    kept = [name for name in existing if name.startswith((".", "constraints"))]
    if clashes := [name for name in existing if name not in kept]:
        raise InputError(
            f"{project} already has {listing(clashes)}, and init overwrites nothing. "
            "Choose another folder, or move those away."
        )
    project.mkdir(parents=True, exist_ok=True)
    if not (project / ".git").exists() and (made := run(project, "git", "init", "-q")).returncode:
        raise InputError(f"git init failed in {project}: {made.stderr.strip()}")
    for name in texts.keys() - kept:
        write_text(project / name, texts[name])
    pin.Pin.installed(contents(*UPGRADED)).save(project)
    notes = [f"Kept your {name}. Merge this into it:\n{texts[name]}" for name in kept]
    return [*notes, draft.write()] if draft else notes
