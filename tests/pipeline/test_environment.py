"""What `verify` says of the packages that a result was made with."""

from demur.pipeline import stage
from demur.pipeline.stage import environment, environment_changes


def test_only_what_has_changed_is_named(monkeypatch):
    monkeypatch.setattr(stage, "PACKAGES", (*stage.PACKAGES, "removed"))
    now = environment()
    then = now | {"numpy": "1.0", "removed": "2.0", "recorded only then": "3.0"}
    assert environment_changes(now) == []
    assert environment_changes(then) == [
        f"numpy 1.0 is now {now['numpy']}",
        "removed 2.0 is now absent",
    ]
