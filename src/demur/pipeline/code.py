"""The code that the stages run, as files that DVC can depend on wherever demur is installed."""

from pathlib import Path

from demur.files import write_text
from demur.pipeline.graph import COMPUTING
from demur.source import code_digest


def write_code_digests(folder: Path) -> None:
    for stage in COMPUTING:
        write_text(folder / f"{stage}.txt", f"{code_digest()}\n")
