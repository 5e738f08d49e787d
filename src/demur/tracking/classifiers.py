"""The model folders that the store keeps, one for each revision that was promoted."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, LoggedModelStatus, Run

from demur.errors import InputError
from demur.files import visible_files
from demur.models.loading import require_revision
from demur.tracking.address import project_root
from demur.tracking.store import Store, every_page

TAG = "demur.revision"


def stored(store: Store, revision: str) -> LoggedModel | None:
    ids = [each.experiment_id for each in store.experiments if each.lifecycle_stage == "active"]
    if not (ids and revision.isalnum()):  # saved predictions can declare any text
        return None
    search = partial(store.client.search_logged_models, ids, f"tags.`{TAG}` = '{revision}'")
    return next((each for each in every_page(search) if each.status == "READY"), None)


def keep(store: Store, run: Run, folder: Path | None) -> LoggedModel | None:
    """None for saved predictions. It belongs to no run, so that purging a run cannot take it."""
    params, revision = run.data.params, run.data.tags["model_hash"]
    if params["inputs.model"] == params["inputs.receipts"]:
        return None
    if found := stored(store, revision):
        return found
    require_revision(folder := folder or Path(params["inputs.model"]), revision)
    client = store.client
    model = client.create_logged_model(run.info.experiment_id, "classifier", tags={TAG: revision})
    with TemporaryDirectory() as scratch:  # without hidden files, and with links' contents
        for name in visible_files(folder):
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, Path(scratch, name))
        client.log_model_artifacts(model.model_id, scratch)
    return client.finalize_logged_model(model.model_id, LoggedModelStatus.READY)


def fetch(store: Store, revision: str) -> Path | None:
    """A local copy, which is downloaded once. None if the store does not have this revision."""
    if not (model := stored(store, revision)):
        return None
    home = project_root() / ".demur/models"
    try:
        require_revision(home / revision, revision)
    except InputError:
        shutil.rmtree(home / revision, ignore_errors=True)
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home) as scratch:
            target = str(Path(scratch, "model"))
            fetched = download_artifacts(
                model.artifact_location, dst_path=target, tracking_uri=store.address.tracking
            )
            Path(fetched).rename(home / revision)
    return home / revision
