"""`demur init`: a new project, made from the files that ship with demur."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from demur.errors import InputError, listing
from demur.files import write_text
from demur.pipeline import pin
from demur.pipeline.copying import (
    copy_files,
    files_of,
    put_under_dvc,
    refuse_existing,
    undone_on_failure,
)
from demur.pipeline.model_folder import (
    FOLDER,
    Draft,
    check_receipts,
    describes_itself,
    plan_model_folder,
    with_inputs,
)
from demur.pipeline.params_text import with_overrides, with_path
from demur.pipeline.repository import Repository
from demur.pipeline.stage import CONF, PARAMS
from demur.pipeline.template import DEMO_FILES, FILES, UPGRADED, contents
from demur.pipeline.tools import refuse_failure, run
from demur.steps.config import Config
from demur.steps.configure import from_params


@dataclass
class Inputs:
    """`places` has where the model and the receipts will be, and `copies` what to put there."""

    places: dict[str, Path] = field(default_factory=dict)
    copies: dict[str, Path] = field(default_factory=dict)
    draft: Draft | None = None


def _within(path: Path, folder: Path) -> Path | None:
    """A link in the folder counts as inside it, and so does a path that comes in through a link."""
    whole = Path(os.path.abspath(path))
    for each, root in ((whole, Path(os.path.abspath(folder))), (path.resolve(), folder.resolve())):
        if each.is_relative_to(root):
            return each.relative_to(root)
    return None


def _path_from(project: Path, path: Path, repository: Repository | None) -> str:
    """Relative where a clone has it too. Otherwise absolute, which queued experiments need."""
    if inside := _within(path, project):
        return inside.as_posix()
    if repository and (inside := _within(path, repository.root)):
        return Path(os.path.relpath(repository.root / inside, repository.project)).as_posix()
    return Path(os.path.abspath(path)).as_posix()


def _plan_inputs(project: Path, config: Config, copy: bool, check: bool) -> Inputs:
    model, receipts = Path(config.inputs.model), Path(config.inputs.receipts)
    for path in (model, receipts):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    given = (model, receipts) if copy else ()
    outside = {path for path in given if not path.resolve().is_relative_to(project.resolve())}
    for folder in (receipts, model) if describes_itself(model) else (receipts,):
        if check and _within(project, folder):
            raise InputError(f"{project} would lie inside {folder}. Choose a folder beside it.")
    draft = plan_model_folder(project, config.inputs, model in outside)
    if check:
        check_receipts(config, draft)
    inputs = Inputs({"model": draft.folder if draft else model, "receipts": receipts}, {}, draft)
    for key, path in inputs.places.items():
        if path in outside:
            name = f"data/{path.name}" if path.is_file() else FOLDER if key == "model" else key
            refuse_existing(project / name, project / f"{name}.dvc")
            files = {"": path} if path.is_file() else files_of(path)
            inputs.copies |= {f"{name}/{each}".rstrip("/"): file for each, file in files.items()}
            inputs.places[key] = project / name
    return inputs


def _about_repository(around: Repository | None) -> list[str]:
    if not around or around.root == around.project:
        return []
    if around.ignores_project:
        return [f"The git repository {around.root} ignores this folder, so it got one of its own."]
    notes = [f"The project is part of the git repository {around.root}."]
    above = (each for each in around.project.parents if each.is_relative_to(around.root))
    if outer := next((each for each in above if (each / ".dvc").is_dir()), None):
        notes.append(
            f"It has a DVC cache and remotes of its own, apart from those of {outer}. Run "
            "`dvc remote add`, `dvc push` and `dvc pull` in the project's folder."
        )
    return notes


def _about_outside(paths: dict[str, str]) -> list[str]:
    outside = {key: path for key, path in paths.items() if os.path.isabs(path) or path[:3] == "../"}
    if not outside:
        return []
    said = f"The project uses {' and '.join(dict.fromkeys(outside.values()))}, outside its folder."
    if "receipts" in outside:
        said += f" `demur collect` will add reviewed receipts to {outside['receipts']} itself."
    return [
        f"{said} `dvc push` shares nothing outside the project, so a teammate can verify a result "
        "only with the very same files at the same path. To bring them into the project, make it "
        "with --copy instead."
    ]


def init(
    project: Path,
    model: Path | None,
    receipts: Path | None,
    overrides: Sequence[str] = (),
    *,
    copy: bool = False,
    check: bool = False,
) -> list[str]:
    """Make the project whole or not at all, and return what the user should know.

    With `check`, receipts that `dump` would refuse are refused here.
    """
    if project.is_file():
        raise InputError(f"{project} is a file. Give a folder for the project.")
    texts = contents(*FILES, *(() if model else DEMO_FILES))
    existing = [name for name in [*texts, pin.NAME] if os.path.lexists(project / name)]
    # A repository's own ignore files, DVC settings and pins can stay, but not another pipeline.
    kept = [name for name in existing if name.startswith((".", "constraints"))]
    if clashes := [name for name in existing if name not in kept]:
        raise InputError(
            f"{project} already has {listing(clashes)}, and init overwrites nothing. Choose "
            "another folder, or move those away. `demur add-model` gives a project a new model."
        )
    params, config = with_overrides(texts["params.yaml"], overrides)
    inputs = Inputs()
    if model and receipts:
        inputs = _plan_inputs(project, with_inputs(config, model, receipts), copy, check)
    around = Repository.around(project)
    repository = None if around and around.ignores_project else around
    paths = {key: _path_from(project, path, repository) for key, path in inputs.places.items()}
    for key, path in paths.items():
        params = with_path(params, key, path)
    texts["params.yaml"] = params
    to_track = sorted({*paths.values()}) if copy else []
    pointers = [f"{name}.dvc" for name in to_track]
    if repository:
        exceptions = repository.exceptions([*texts, pin.NAME, *pointers])
        texts[".gitignore"] = exceptions + texts[".gitignore"]
    made = [*texts, pin.NAME, *pointers, ".git", ".dvc/cache", ".dvc/tmp"]
    drafted = [inputs.draft.folder / "model.yaml"] if inputs.draft else []
    with undone_on_failure([*map(project.joinpath, made), *inputs.places.values(), *drafted]):
        project.mkdir(parents=True, exist_ok=True)
        if not repository:
            refuse_failure(run(project, "git", "init", "-q"), f"`git init` in {project}")
        for name in texts.keys() - kept:
            write_text(project / name, texts[name])
        pin.Pin.installed(contents(*UPGRADED)).save(project)
        if overrides:  # beside the file's own choices, they may not add up
            from_params(project / CONF, project / PARAMS)
        copy_files(inputs.copies, project)
        to_do = [inputs.draft.write()] if inputs.draft else []
        notes = [f"Kept your {name}. Merge this into it:\n{texts[name]}" for name in kept]
        if added := put_under_dvc(project, to_track):
            notes.append(f"DVC keeps {' and '.join(added)} in the project, for `dvc push`.")
    if config.policy.budget.reviews_per_100 is None and "reviews_per_100" not in "".join(overrides):
        notes.append(
            "params.yaml also limits the reviews to 10 per 100 receipts. Set `reviews_per_100` "
            "there to what your team can do, or to null for the error budget alone."
        )
    return [*notes, *_about_repository(around), *_about_outside(paths), *to_do]
