"""The bundle's operating limit on the degraded copies."""

from demur import Bundle
from demur.project.stage import stage
from demur.steps.config import ScoreConfig
from demur.steps.stress import stress

with stage("stress") as results:
    bundle = Bundle.load(results / "bundle.json")
    scored = results.side(results.section(ScoreConfig).split)
    stress(bundle, scored, results / "degraded", results / "stress.json")
