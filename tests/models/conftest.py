import shutil
import zipfile

import pytest

from demur.demo.receipts import render
from tests.models.folders import model_folder


@pytest.fixture(scope="session")
def receipts(tmp_path_factory):
    render(folder := tmp_path_factory.mktemp("receipts"), 100, "synthetic")
    return folder


@pytest.fixture
def model(tmp_path):
    return model_folder(tmp_path / "model")


@pytest.fixture
def loose(receipts, tmp_path):
    """The same receipts as files beside their manifest."""
    with zipfile.ZipFile(receipts / "images.zip") as archive:
        archive.extractall(folder := tmp_path / "loose")
    shutil.copy(receipts / "manifest.csv", folder)
    return folder
