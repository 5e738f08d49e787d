"""How demur replaces a file, with real links, modes, processes and limits."""

import os
import resource
import subprocess
import sys
import uuid

import pytest

from demur.files import replacing, write_text
from demur.pipeline.init import init
from tests.samples import demur_says, predictions

WRITER = """
import sys, pathlib
from demur.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("theirs")
    print(flush=True)
    input()
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("text", ["a longer text", "a"])
def test_a_link_stays_a_link_and_its_target_changes(tmp_path, link, text):
    (shared := tmp_path / "shared").write_text("old text")
    shared.chmod(0o640)
    link(shared, ours := tmp_path / "ours")
    write_text(ours, text)
    assert (shared.read_text(), shared.stat().st_mode & 0o777) == (text, 0o640)
    assert ours.samefile(shared)
    assert names_in(tmp_path) == ["ours", "shared"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755, 0o444])
def test_the_mode_and_owner_stay_and_no_stranger_can_read_the_scratch_file(tmp_path, mode):
    (path := tmp_path / "study.csv").write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    if os.geteuid() == 0:
        os.chown(path, 1234, 4321)
    before = path.stat()
    with replacing(path) as scratch:
        assert not scratch.stat().st_mode & 0o077 & ~mode
        scratch.write_text("new")
    now = path.stat()
    assert (now.st_mode, now.st_uid, now.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert now.st_mtime > 0


@pytest.mark.workflow
@pytest.mark.parametrize("kind", ["symlink", "hardlink"])
def test_dvcs_cache_is_never_written_through_a_link(tmp_path, kind):
    (path := tmp_path / "study.csv").write_text("old")
    for command in ("init --no-scm", f"config cache.type {kind}", "add study.csv"):
        subprocess.run([sys.executable, "-m", "dvc", *command.split()], cwd=tmp_path, check=True)
    (cached,) = tmp_path.glob(".dvc/cache/files/md5/*/*")
    assert path.samefile(cached)
    write_text(path, "new")
    assert (path.read_text(), cached.read_text()) == ("new", "old")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_text(pipe, "text")
    assert os.read(reader, 9) == b"text"
    os.close(reader)


def test_a_killed_writers_files_are_cleared_and_a_live_ones_are_not(tmp_path):
    live, killed = (
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / name], stdin=-1, stdout=-1)
        for name in ("live.csv", "killed.csv")
    )
    assert live.stdout.readline() and killed.stdout.readline()
    killed.kill()
    killed.communicate()
    assert list(tmp_path.glob(".*.killed.csv"))
    (tmp_path / f".{uuid.uuid4().hex}.of-version-0.2.csv").touch()
    (tmp_path / ".mine.csv").touch()
    write_text(tmp_path / "next.csv", "")
    live.communicate(b"\n")
    assert names_in(tmp_path) == [".mine.csv", "live.csv", "next.csv"]
    assert (tmp_path / "live.csv").read_text() == "theirs"


@pytest.mark.parametrize("name", ["n" * 251 + ".csv", "領" * 85, "a." + "b" * 253])
def test_the_longest_names_can_be_written(tmp_path, name):
    write_text(tmp_path / name, "text")
    assert names_in(tmp_path) == [name]


def test_a_size_limit_names_the_file_and_leaves_it_whole(tmp_path):
    (path := tmp_path / "study.csv").write_text("old")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError) as failure, replacing(path) as scratch:
            os.link(path, tmp_path / "linked.csv")
            scratch.write_text("new" * 10**6)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, usual[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert str(failure.value).endswith(f"File too large: '{path}'")
    assert (path.read_text(), names_in(tmp_path)) == ("old", ["linked.csv", "study.csv"])


@pytest.mark.workflow
@pytest.mark.parametrize("limit", [3_000, 20_000, 50_000])
def test_an_audit_past_a_size_limit_names_the_file(tmp_path, limit):
    predictions().to_csv(tmp_path / "saved.csv")
    done = subprocess.run(
        [sys.executable, "-m", "demur", "audit", "saved.csv", "--out", "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (done.returncode, "File too large: '" in done.stderr) == (2, True)


def test_an_upgrade_with_nothing_to_do_clears_what_a_killed_one_left(tmp_path):
    predictions(50).to_csv(saved := tmp_path / "saved.csv")
    init(tmp_path, saved, saved)
    (left := tmp_path / f"conf/policy/.{uuid.uuid4().hex}.x.yaml").touch()
    assert (demur_says("upgrade", tmp_path).status, left.exists()) == (0, False)
