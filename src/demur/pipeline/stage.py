"""What every DVC stage script shares: where results lie, and what happens on failure."""

import os
import platform
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from pathlib import Path

import yaml

from demur import version
from demur.errors import InputError
from demur.steps.config import TrackingConfig
from demur.steps.results import Results

CONF, PARAMS, WORK = Path("conf"), Path("params.yaml"), Path(".demur")
RESULTS = Results(Path("results"))
VERIFYING = "DEMUR_VERIFYING"
PACKAGES = (
    "numpy",
    "scipy",
    "torch",
    "pillow",
    "pyarrow",
    "matplotlib",
    "onnxruntime",
    "transformers",
)


def tracking_config() -> TrackingConfig:
    """The project's, or as much of it as can be read: a failed configure must be logged too."""
    from demur.steps.configure import from_params

    with suppress(InputError, OSError):
        return from_params(CONF, PARAMS).tracking
    known = {"experiment": "demur", "registered_model": "demur", "log_logits": True}
    for path, key in ((CONF / "tracking/full.yaml", None), (PARAMS, "tracking")):
        with suppress(OSError, yaml.YAMLError, AttributeError, TypeError, KeyError):
            content = yaml.safe_load(path.read_bytes())
            given = (content[key] if key else content).items()
            known |= {k: v for k, v in given if k in TrackingConfig.model_fields and v != "???"}
    return TrackingConfig.model_validate(known)


def _log_failure(name: str, message: str, details: str) -> None:
    if name == "track" or VERIFYING in os.environ:
        return
    try:
        from demur.tracking.runs import log_failure
        from demur.tracking.store import open_store

        with open_store(tracking_config(), create=True) as store:
            log_failure(store, name, message, details)
    except Exception as error:  # the stage's own error is the one that matters
        print(f"The failure could not be logged. {error}", file=sys.stderr)
    if (RESULTS / "report.html").exists():
        print("The report and metrics in results/ are still an earlier run's.", file=sys.stderr)


@contextmanager
def stage(name: str) -> Iterator[Results]:
    """A failure is printed, and logged as a FAILED run. Only a bug shows a traceback."""
    try:
        yield RESULTS
    except InputError as error:
        print(f"demur {name}: {error}", file=sys.stderr)
        _log_failure(name, str(error), str(error))
        sys.exit(2)
    except Exception as error:
        _log_failure(name, repr(error), traceback.format_exc())
        raise


def link_library(path: Path) -> None:
    """Link to the installed version.py, so that DVC sees an upgrade as a changed file."""
    path.unlink(missing_ok=True)
    path.symlink_to(version.__file__)


def environment() -> dict[str, str]:
    found = {name: each.version for name in PACKAGES for each in distributions(name=name)}
    system = {
        "platform": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    return {**system, "demur": version.__version__, **found}
