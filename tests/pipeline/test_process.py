"""demur leaves the process that it runs in as it found it."""

import subprocess
import sys

from demur.pipeline.init import init
from tests.samples import predictions

STATE = """
import builtins, csv, gc, os, sys, warnings

def state():
    return {
        "imports": (builtins.__import__, [*sys.path], [n for n, m in sys.modules.items() if not m]),
        "finders": [each for each in sys.meta_path if "six" not in type(each).__module__],
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "environment": dict(os.environ),
        "warnings": [each for each in warnings.filters if each[2] is Warning and not each[1]],
        "limits": (csv.field_size_limit(), sys.getrecursionlimit()),
    }

before = state()
"""
STAGE = """
from demur.pipeline.stage import run_stage
from demur.steps.dump import dump

def main(results):
    import pandas, pyarrow

    assert pyarrow.array(pandas.Series([1.0, float("nan")])).null_count == 1
    assert pyarrow.array([1.0, pandas.NA], from_pandas=True).null_count == 1

run_stage("dump", main)
"""
AUDIT = """
from demur.cli import main

assert main(["audit", "saved.csv", "--out", "audit"]) == 0
assert main(["decide", "audit", "saved.csv", "--out", "batch"]) == 0
"""


def leaves_no_trace(folder, code):
    check = "assert not [name for name, was in before.items() if state()[name] != was], state()"
    done = subprocess.run(
        [sys.executable, "-c", STATE + code + check], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_stage_script_can_import_pandas_inside_main(tmp_path):
    init(tmp_path, None, None)
    leaves_no_trace(tmp_path, STAGE)


def test_the_stages_of_an_audit_and_a_days_decisions_leave_no_trace(tmp_path):
    predictions(600).to_csv(tmp_path / "saved.csv", index=False)
    leaves_no_trace(tmp_path, AUDIT)
