import pytest
from sqlalchemy import make_url

from demur.secrets import escaped, masked, redact

PASSWORDS = ["hunter2", "hun/ter2", "hun@ter2", "12/hun@ter2", "hun ter2", "hun?x=ter2", "hun#ter2"]


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ann:{}@db.example:5432/runs",
        "https://ann:{}@mlflow.example/team",
        "postgresql://ann@db.example:5432/runs?sslmode=require&password={}",
    ],
)
def test_no_part_of_a_password_is_left(form, password):
    uri = form.format(password)
    for text in (masked(uri), redact(f"tracking:\n  uri: {uri}\n"), redact(f"at {uri}: no", uri)):
        assert "hun" not in text
        assert "ter2" not in text


@pytest.mark.parametrize("password", PASSWORDS[:5])
def test_the_driver_gets_the_password_as_typed(password):
    url = make_url(escaped(f"postgresql://ann:{password}@db.example/runs"))
    assert (url.password, url.host) == (password, "db.example")
    assert escaped(encoded := url.render_as_string(hide_password=False)).count("%25") == 0
    assert password not in redact(f"the password {password} is wrong", encoded)


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("user", ["ann@", ""])
def test_the_driver_gets_a_password_in_the_query_as_typed(user, password):
    uri = escaped(f"postgresql://{user}db.example:5432/runs?password={password}&sslmode=require")
    url = make_url(uri)
    assert (url.host, url.query) == ("db.example", {"password": password, "sslmode": "require"})
    assert escaped(uri) == uri
    assert password not in redact(f"the password {password} is wrong", uri)


@pytest.mark.parametrize(
    "text",
    ["sqlite:////home/ann@corp/mlflow.db", "http://127.0.0.1:5000 has no @champion", "a@b.example"],
)
def test_what_holds_no_secret_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "name", ["PGPASSWORD", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"]
)
def test_a_password_that_is_a_common_word_masks_nothing_but_uris(name, monkeypatch):
    monkeypatch.setenv(name, "demur")
    text = "models/demur-v1 at postgresql://{}@db.example/demur"
    assert redact(text.format("ann:demur")) == text.format("***")
