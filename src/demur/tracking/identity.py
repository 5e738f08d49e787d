"""What makes two results, or two policies, the same."""

from collections.abc import Callable

from demur.files import digest, file_digest
from demur.serving.bundle import Bundle
from demur.steps.results import Results

# Where and how fast a result was computed, and where it is logged, are not part of it.
RESULT_FILES = (
    *(
        f"config/{name}.json"
        for name in ("split", "calibrator", "policy", "audit", "stress", "report")
    ),
    "bundle.json",
    "metrics.json",
    "audit.json",
    "stress.json",
    "provenance.json",
)


def result_digest(md5_of: Callable[[str], str]) -> str:
    """From MD5s, which dvc.lock also holds, so that a commit's run is found without its files."""
    return digest([md5_of(name) for name in RESULT_FILES])[:16]


def policy_digest(bundle: Bundle, model_hash: str) -> str:
    """Of what shapes the decisions, rounded so that another processor's last bits do not count."""
    return digest([model_hash, bundle.policy_digest])[:16]


def workspace_digest(results: Results) -> str:
    return result_digest(lambda name: file_digest(results / name, "md5"))
