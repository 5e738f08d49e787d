"""DVC's files, above all dvc.lock, which records what each stage last read and wrote."""

from pathlib import Path, PurePosixPath
from typing import Any

import yaml

Stages = dict[str, dict[str, Any]]
CONFIG = "results/config"
DAMAGE = (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError)


def read_mapping(path: Path) -> dict[str, Any]:
    """With every value as text. A damaged file is empty, and left for DVC to complain of."""
    try:
        return dict(yaml.load(path.read_bytes(), yaml.BaseLoader))
    except (OSError, *DAMAGE):
        return {}


def hashes(stage: dict[str, Any], kind: str) -> dict[str, str]:
    """The MD5 of each of a locked stage's "deps" or "outs"."""
    return {entry["path"]: entry.get("md5", "") for entry in stage.get(kind, [])}


def outputs(stages: Stages) -> dict[str, str]:
    return {path: md5 for stage in stages.values() for path, md5 in hashes(stage, "outs").items()}


def is_section(path: str) -> bool:
    return PurePosixPath(path).match(f"{CONFIG}/*.json")


def locked_stages(text: str) -> Stages:
    """A damaged file raises one of DAMAGE."""
    stages = dict(yaml.safe_load(text)["stages"])
    # demur 0.1.0 had a stage of its own for this file, and DVC never forgets a stage.
    if "results/stress.json" in hashes(stages.get("score", {}), "outs"):
        stages.pop("stress", None)
    # The folder also describes the machine, so the sections that stages read stand in for it.
    if CONFIG in hashes(configure := stages.get("configure", {}), "outs"):
        others = [entry for entry in configure["outs"] if entry["path"] != CONFIG]
        read = (entry for stage in stages.values() for entry in stage.get("deps", []))
        configure["outs"] = [*(entry for entry in read if is_section(entry["path"])), *others]
    return stages
