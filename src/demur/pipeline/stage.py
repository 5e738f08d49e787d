"""What every DVC stage script shares: where results lie, and what happens on failure."""

import os
import platform
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from pathlib import Path

import yaml

from demur.errors import InputError
from demur.pipeline.pin import mismatch
from demur.pipeline.template import template_root
from demur.pipeline.watching import watching_inputs
from demur.secrets import redact
from demur.source import source_digest
from demur.steps.config import Config, EngineConfig, TrackingConfig
from demur.steps.results import Results as Results
from demur.version import __version__

CONF, PARAMS, CACHE = Path("conf"), Path("params.yaml"), Path(".demur/cache")
RESULTS = Results(Path("results"))
VERIFYING = "DEMUR_VERIFYING"
PACKAGES = ("numpy", "scipy", "torch", "pillow", "pyarrow", "onnxruntime", "transformers", "timm")


def in_project() -> bool:
    """One that has lost its params.yaml is broken, and is a project all the same."""
    return PARAMS.is_file() or Path("stages/configure.py").is_file()


def project_config() -> Config:
    """That of the project in the working directory."""
    from demur.steps.configure import from_params

    if not PARAMS.is_file():
        raise InputError(f"{Path.cwd()} is not a demur project. Run this where `dvc repro` runs.")
    return from_params(CONF, PARAMS)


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


def engine_config(overrides: Sequence[str]) -> EngineConfig:
    """The project's, which shares its cache, or demur's own outside one, with these overrides."""
    from demur.steps.configure import from_overrides, from_params

    given = from_overrides(template_root() / "conf", overrides, Path()).engine
    if not (PARAMS.is_file() and CONF.is_dir()):
        return given
    keys = {word.lstrip("+").partition("=")[0].partition(".")[2] or "name" for word in overrides}
    return from_params(CONF, PARAMS).engine.model_copy(update=given.model_dump(include=keys))


def _log_failure(name: str, message: str, details: str) -> None:
    if name == "track" or VERIFYING in os.environ:
        return
    try:
        from demur.tracking.runs import log_failure
        from demur.tracking.store import open_store

        with open_store(tracking_config(), create=True) as store:
            log_failure(store, name, message, details)
    except Exception as error:  # the stage's own error is the one that matters
        print(redact(f"The failure could not be logged. {error}"), file=sys.stderr)
    if (RESULTS / "report.html").exists():
        print("The report and metrics in results/ are still an earlier run's.", file=sys.stderr)


@contextmanager
def stage(name: str) -> Iterator[Results]:
    """A failure is printed, and logged as a FAILED run. Only a bug shows a traceback."""
    try:
        if warning := mismatch(Path()):
            print(f"Warning: {warning}", file=sys.stderr)
        with watching_inputs(name):
            yield RESULTS
    except (InputError, OSError) as error:
        print(f"demur {name}: {redact(str(error))}", file=sys.stderr)
        _log_failure(name, str(error), str(error))
        sys.exit(2)
    except Exception as error:
        print(redact(traceback.format_exc()), file=sys.stderr)
        _log_failure(name, repr(error), traceback.format_exc())
        sys.exit(1)


def run_stage(name: str, main: Callable[[Results], str | None]) -> None:
    """Run a script's `main` on results/, and print what it has to say."""
    with stage(name) as results:
        if said := main(results):
            # On Windows a piped output has a code page that lacks most letters.
            encoding = sys.stdout.encoding or "utf-8"
            print(said.encode(encoding, "backslashreplace").decode(encoding))


def environment() -> dict[str, str]:
    found = {name: each.version for name in PACKAGES for each in distributions(name=name)}
    system = {
        "platform": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    return {**system, "demur": __version__, "demur_code": source_digest(), **found}


def environment_changes(then: dict[str, str]) -> list[str]:
    """An older demur recorded some packages that no result depends on now."""
    now = dict.fromkeys(PACKAGES, "absent") | environment()
    return [
        f"{name} {was} is now {now[name]}"
        for name, was in then.items()
        if now.get(name, was) != was
    ]
