"""Compose conf/ with params.yaml into one validated file a section."""

from demur.project.stage import CONF, PARAMS, link_library, stage
from demur.steps.configure import from_params

with stage("configure") as results:
    results.write_config(from_params(CONF, PARAMS))
    link_library(results / "config/library")
