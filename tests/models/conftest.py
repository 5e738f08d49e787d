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
