"""Risk control beside MAPIE's and the empirical rule, on the same draws with a known truth."""

import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController

import demur
from tests.simulation import DRAWS, bumpy, falling, world

MAX_RISK = 0.03


def dented(rank):
    """Mildly not monotone: the most confident answers are wrong a little more often."""
    return falling(rank) + 0.03 * (rank > 0.97)


def ours(sample, assurance=0.95):
    return demur.choose_threshold(
        sample.confidence,
        sample.correct,
        receipts=sample.receipt,
        max_risk=MAX_RISK,
        unit="image",
        assurance=assurance,
    ).threshold


def mapie(sample):
    """With "correct" as the positive class, precision is one less the selective risk."""
    control = BinaryClassificationController(
        lambda scores: np.c_[1 - scores, scores], "precision", 1 - MAX_RISK, confidence_level=0.95
    )
    control.calibrate(sample.confidence, sample.correct.astype(int))
    return min(control.valid_predict_params, default=np.inf)


RULES = {"demur": ours, "MAPIE": mapie, "empirical": lambda sample: ours(sample, None)}
warnings.simplefilter("ignore")
print(f"Draws over a risk of {MAX_RISK:.0%}, and mean coverage, in {DRAWS:,} draws.\n")
print(f"| risk | images | receipts | best coverage | {' | '.join(RULES)} |\n{'| --- ' * 7}|")
for errors, images, receipts in (
    (falling, 1, 500),
    (falling, 1, 2000),
    (dented, 1, 2000),
    (bumpy, 1, 2000),
    (falling, 6, 2000),
    (bumpy, 6, 2000),
):
    truth, random = world(errors, images), np.random.default_rng(1)
    samples = (truth.draw(random, receipts) for _ in range(DRAWS))
    chosen = np.array([[rule(sample) for rule in RULES.values()] for sample in samples])
    _, risk, coverage = truth.truth(chosen, "image")
    results = zip((risk > MAX_RISK).mean(axis=0), coverage.mean(axis=0), strict=True)
    cells = [errors.__name__, f"1 to {images}" if images > 1 else "1", f"{receipts:,}"]
    cells.append(f"{truth.best_coverage(MAX_RISK, 'image'):.3f}")
    print(f"| {' | '.join([*cells, *(f'{over:.1%}, {kept:.3f}' for over, kept in results)])} |")
