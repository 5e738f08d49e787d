"""constraints.txt gives a team the same versions, also through a made project."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from demur.pipeline.init import init
from demur.pipeline.template import template_root
from tests.samples import demur_says
from tests.stored.unpack import FORMAT_2, released_project

PINS = (template_root() / "constraints.txt").read_text()


def test_every_requirement_is_pinned_within_its_bounds():
    project = tomllib.loads((template_root() / "pyproject.toml").read_text())["project"]
    pairs = (line.split("==") for line in PINS.splitlines() if not line.startswith("#"))
    pinned = {canonicalize_name(name): version for name, version in pairs}
    for listed in (project["dependencies"], *project["optional-dependencies"].values()):
        for each in map(Requirement, listed):
            assert each.name == "demur" or pinned[canonicalize_name(each.name)] in each.specifier


def test_a_new_project_and_an_upgraded_one_carry_the_pins(tmp_path):
    init(new := tmp_path / "new", None, None)
    assert demur_says("upgrade", old := released_project(tmp_path / "old", FORMAT_2)).status == 0
    assert (new / "constraints.txt").read_text() == (old / "constraints.txt").read_text() == PINS


def test_a_teams_own_pins_are_kept(tmp_path):
    (tmp_path / "constraints.txt").write_text("ours==1\n")
    assert "Kept your constraints.txt" in demur_says("init", tmp_path).out
    assert demur_says("upgrade", tmp_path).status == 0
    assert (tmp_path / "constraints.txt").read_text() == "ours==1\n"
