"""Compose conf/ with params.yaml into one validated file a section, and name the code."""

from demur.pipeline.code import write_code_digests
from demur.pipeline.stage import CONF, PARAMS, Results, run_stage
from demur.steps.configure import from_params
from demur.steps.preflight import check_options


def main(results: Results) -> None:
    config = from_params(CONF, PARAMS)
    check_options(config)
    results.write_config(config)
    write_code_digests(results / "config/code")


if __name__ == "__main__":
    run_stage("configure", main)
