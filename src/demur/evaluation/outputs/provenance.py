"""Where a dump's logits came from, and what was noticed on the way."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Provenance:
    """`skipped` holds each unreadable image with its cause."""

    model_name: str
    model_hash: str
    data_hash: str
    from_images: bool
    skipped: dict[str, str]
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
