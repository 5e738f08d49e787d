"""Refuse options that cannot fit the model and data, before any model runs."""

from pathlib import Path

from demur.steps.config import Config


def check_options(config: Config) -> None:
    """Nothing is imported or read unless an option needs it. The dump names a missing path."""
    policy, receipts = config.policy, Path(config.inputs.receipts)
    named = policy.costs or policy.class_max_risk or policy.review_sources
    of_rows = named or policy.fuse or policy.max_images
    if receipts.is_file():
        if of_rows or policy.guard:
            from demur.steps.preview import check_predictions

            check_predictions(config)
    elif (of_rows or config.calibrator.method == "matrix") and all(
        path.is_dir() for path in (receipts, Path(config.inputs.model))
    ):
        from demur.steps.preview import check_pictures

        check_pictures(config)
