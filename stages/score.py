"""The written bundle's decisions and figures on untouched data."""

from demur import Bundle
from demur.project.stage import stage
from demur.steps.config import AuditConfig, ScoreConfig
from demur.steps.score import score

with stage("score") as results:
    sides = results.sides(results.section(ScoreConfig))
    score(Bundle.load(results / "bundle.json"), sides, results.section(AuditConfig), results)
