"""The dump step: raw logits from a frozen model and its images, or from saved predictions."""

from pathlib import Path

from demur.errors import InputError
from demur.files import write_json
from demur.models.config import EngineConfig
from demur.steps.config import InputsConfig
from demur.steps.dump_saved import dump_predictions


def dump(
    config: InputsConfig, engine: EngineConfig, out: Path, provenance_out: Path, work: Path
) -> None:
    """`work` is the folder of the inference cache."""
    receipts = Path(config.receipts)
    if not receipts.exists():
        raise InputError(f"{receipts} does not exist. Check the path.")
    if receipts.is_file() and Path(config.model) != receipts:
        raise InputError(
            f"receipts is the file {receipts}, but model is {config.model}. Saved predictions "
            "stand in for both, so set both to that file; otherwise give two folders."
        )
    if receipts.is_file():
        provenance = dump_predictions(config, out)
    else:
        from demur.steps.dump_images import dump_images  # saved predictions need none of this

        provenance = dump_images(config, engine, out, work)
    write_json(provenance_out, provenance)
