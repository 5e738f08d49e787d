"""Assign receipts to sides by a salted hash, so that each keeps its side as the data grows."""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np

from demur.statistics.arrays import Floats, Ints

SIDES = ("calibration", "validation", "test")
SIDE_SPELLINGS = {
    **dict.fromkeys(("calibration", "calib", "cal"), "calibration"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    "test": "test",
}
# What a split column can call the receipts that belong to no side.
TRAINING = ("train", "training")


def composed(name: str) -> str:
    """macOS writes é as e and an accent, and other systems as one character, as this does."""
    return unicodedata.normalize("NFC", name)


def first_spellings(names: Iterable[str]) -> list[str]:
    """Each name as it is first spelt, where names differ only in how their accents are stored."""
    first: dict[str, str] = {}
    return [name if name.isascii() else first.setdefault(composed(name), name) for name in names]


def lottery(ids: Iterable[str], salt: str) -> Floats:
    """A uniform number in [0, 1) that depends on the id and the salt alone."""
    salted, digests = hashlib.blake2s(f"{salt}\0".encode()), bytearray()
    for name in ids:
        hashed = salted.copy()
        hashed.update(name.encode())
        digests += hashed.digest()
    numbers: Floats = (np.frombuffer(digests, ">u8")[::4] >> np.uint64(11)) / 2.0**53
    return numbers


def evenly_spread(codes: Ints) -> Floats:
    """A cheap stand-in for `lottery` on numbered ids: multiples of the golden ratio, modulo 1."""
    spread: Floats = codes.astype(np.float64) * ((5**0.5 - 1) / 2)
    return spread - np.floor(spread)


def sides(ids: Iterable[str], salt: str, calibration: float, validation: float) -> Ints:
    """Each id's index into SIDES. An id is hashed as the study first spelt it, so none moves."""
    drawn = lottery(first_spellings(ids), salt)
    return np.searchsorted([calibration, calibration + validation], drawn, "right")


def linked(group: Ints, image: Ints) -> Ints:
    """For each group, a number that it shares with every group that holds one of its images."""
    groups = int(group.max()) + 1
    if int(image.max()) + 1 == len(image):
        return np.arange(groups)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = groups + int(image.max()) + 1
    edges = coo_array((np.ones(len(group)), (group, groups + image)), shape=(nodes, nodes))
    return connected_components(edges, directed=False)[1][:groups].astype(np.intp)
