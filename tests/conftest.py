import copy
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    DVC_NO_ANALYTICS="1", MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI=""
)
os.environ.pop("MLFLOW_TRACKING_URI", None)
# The tests start Python hundreds of times, some of them in environments that pip did not compile.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The test processes share the cores, and idle threads that spin would starve each other.
os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_compositions():
    """Hydra takes 0.1 s, and hundreds of tests ask it the same. It answers each question once."""
    from demur.steps import configure

    compose, answers = configure._compose, {}

    def once(conf, overrides):
        files = sorted(path for path in conf.rglob("*") if path.is_file())
        key = (*((path.relative_to(conf), path.read_bytes()) for path in files), *overrides)
        if key not in answers:
            answers[key] = compose(conf, overrides)
        return copy.deepcopy(answers[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(configure, "_compose", once)
        yield


@pytest.fixture(scope="session")
def real():
    if "DEMUR_REAL_DATA" not in os.environ:
        pytest.skip("DEMUR_REAL_DATA is not set")
    return Path(os.environ["DEMUR_REAL_DATA"])


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()
