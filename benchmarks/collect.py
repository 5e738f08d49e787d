"""`demur collect` on a batch of 200,000 synthetic records, with and without --correct."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.pipeline.init import init
from tests.live.loop import STUDY, day_of, decided, filled, policy_in


def collect(project, *words):
    """CPU seconds of the whole command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "demur", "collect", "batch", *words]
    subprocess.run(command, cwd=project, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with TemporaryDirectory() as scratch:
    (project := Path(scratch, "project")).mkdir()
    STUDY.to_csv(saved := project / "saved.csv", index=False)
    init(project, saved, saved)
    day = day_of("mon", 101_000)[:200_000]
    decided(policy_in(Path(scratch, "policy")), day, project / "batch")
    answers = filled(project / "batch", day)
    other = answers.label.map({"food": "fuel", "fuel": "travel", "travel": "food"})
    answers.to_csv(project / "answers.csv", index=False)
    plain = collect(project, "answers.csv")
    print(f"collect, {len(day):,} records and {len(answers):,} answers: {plain:.1f} CPU s")
    for step in (100, 3):
        copy = shutil.copytree(project, Path(scratch, str(step)))
        changed = answers.label.mask(answers.index % step == 0, other)
        answers.assign(label=changed).to_csv(copy / "answers.csv", index=False)
        seconds = collect(copy, "answers.csv", "--correct")
        print(f"--correct, 1 in {step} changed: {seconds:.1f} CPU s, {seconds / plain:.2f} times")
