"""Wrong accepts for the same reviews, with one temperature and with the option that suits the data.

It reads the demo's data, which `make run` makes, and the real sets if DEMUR_REAL_DATA names their
folder. `--lines` is a model folder for the real receipts' pictures.
"""

import argparse
import contextlib
import io
import os
import runpy
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from probmetrics.calibrators import get_calibrator
from scipy.special import softmax

import demur
from benchmarks.peers import mapie_for_a_tenth
from demur.evaluation.findings import Findings
from demur.pipeline.graph import COMPUTING, script
from demur.pipeline.template import template_root
from demur.steps.configure import from_overrides
from demur.steps.results import Results

ROOT = template_root()


def run(model, receipts, *overrides):
    """Every stage but `track`, in this process. Later runs take their logits from the cache."""
    quick = ["stress.blur=[]", "stress.dark=[]", "stress.jpeg=[]"]
    config = from_overrides(ROOT / "conf", [*quick, *overrides], receipts)
    inputs = config.inputs.model_copy(update={"model": str(model)})
    results = Results(Path(f"results {len(os.listdir())}"))
    results.write_config(config.model_copy(update={"inputs": inputs}))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        for stage in COMPUTING:
            runpy.run_path(str(ROOT / script(stage)))["main"](results)
    return results


def of_test(results, costs=None):
    """Wrong accepts, or their cost, per 100 test units, counting one answer a unit."""
    bundle, test = demur.Bundle.load(results / "bundle.json"), results.side("test")
    declared = {"model_revision": bundle.model_revision, "preprocessing": bundle.preprocessing}
    decided = bundle.decide_batch(test.scores, receipt_ids=test.grouping.receipt, **declared)
    rows = np.arange(len(test))
    if bundle.unit == "receipt":
        order = np.lexsort((decided.confidence, test.grouping.receipt))
        rows = order[np.cumsum(np.bincount(test.grouping.receipt)) - 1]
    return per_100(decided.predicted_index[rows], test.labels[rows], decided.accepted[rows], costs)


def per_100(predicted, labels, accepted, costs):
    cost = np.array([(costs or {}).get(each, 1) for each in predicted.tolist()])
    return 100 * np.mean(cost * (accepted & (predicted != labels)))


def with_mapie(results, costs):
    """One temperature, and the highest threshold that MAPIE shows to review at most a tenth."""
    temperature = demur.Bundle.load(results / "bundle.json").temperature
    validation, test = results.side("validation"), results.side("test")
    seen, new = (demur.confidences(each.scores, temperature) for each in (validation, test))
    accepted = new >= mapie_for_a_tenth(seen, validation.scores.argmax(axis=1) == validation.labels)
    return per_100(test.scores.argmax(axis=1), test.labels, accepted, costs)


def with_probmetrics(results, costs):
    """Its structured matrix scaling. It chooses no threshold, so demur does."""
    fitting, validation, test = map(results.side, ("calibration", "validation", "test"))
    calibrator = get_calibrator("sms")
    calibrator.fit(softmax(fitting.scores, axis=1), np.array(fitting.labels))
    seen, new = (calibrator.predict_proba(softmax(s.scores, axis=1)) for s in (validation, test))
    choice = demur.choose_threshold(seen.max(axis=1), seen.argmax(axis=1) == validation.labels)
    return per_100(new.argmax(axis=1), test.labels, new.max(axis=1) >= choice.threshold, costs)


def show(data, option, *figures):
    cells = [f"{figure:.2f}" for figure in figures] + [""] * (4 - len(figures))
    print(f"| {data} | `{option}` | {' | '.join(cells)} |", flush=True)


def degraded(data, model, receipts, stress, *overrides):
    """By image, with a tenth of the clean images to review."""
    sides = Findings(run(model, receipts).root).split.sides["validation"]
    budget = ["policy.unit=image", f"policy.reviews_per_100={10 * sides.images / sides.receipts}"]
    found = [
        Findings(run(model, receipts, *budget, stress, *overrides, *guard).root).stress.conditions
        for guard in ([], ["policy.guard=0.015"])
    ]
    for name, index in ((data, 1), ("the same pictures, clean", 0)):
        policies = [each[index].policy for each in found]
        show(name, "policy.guard=0.015", *(100 * p.wrongly_accepted / p.images for p in policies))


def saved(data, path, option, *overrides, costs=None):
    plain = run(path, path, *overrides)
    ours = (of_test(each, costs) for each in (plain, run(path, path, *overrides, option)))
    show(data, option, *ours, with_mapie(plain, costs), with_probmetrics(plain, costs))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--demo", type=Path, default=ROOT / "data/demo")
parser.add_argument("--lines", type=Path)
given = parser.parse_args()
demo = (given.demo.resolve() / "models/v1", given.demo.resolve() / "receipts")
lines = given.lines and given.lines.resolve()
real = Path(folder).resolve() if (folder := os.environ.get("DEMUR_REAL_DATA")) else None
warnings.simplefilter("ignore")
print("| data | option | one temperature | with the option | MAPIE | probmetrics |")
print(f"{'| --- ' * 6}|")
with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    show("demo", "policy.fuse=true", of_test(run(*demo)), of_test(run(*demo, "policy.fuse=true")))
    degraded("demo, blurred by 8%", *demo, "stress.blur=[8]")
    if real and lines:
        degraded("receipt lines at 20% light", lines, real / "receipts", "stress.dark=[0.2]")
    if real:
        saved("SST-2", real / "sst2_gpt2_4shot.npz", "calibrator=auto")
        cifar = real / "cifar10_resnet20.npz"
        saved("CIFAR-10, as cost", cifar, "policy.costs={3: 20}", costs={3: 20})
        saved(
            "20 Newsgroups", real / "news20.npz", "calibrator=auto", "inputs.probability_floor=1e-6"
        )
