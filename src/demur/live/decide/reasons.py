"""Why a receipt is in the queue, in words for the person who reviews it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from demur.live.decide.queue import Entry
from demur.policy.fusing import PhotosDisagree
from demur.policy.guard import UnusualPicture
from demur.policy.hold import Reason
from demur.policy.sources import HeldSource
from demur.policy.wrong import EMPTY
from demur.serving.checked import Fault

# The fair sample and its rechecks read alike. To know of a recheck is to know of a dispute.
BLIND = "This is a routine check, so no answer is suggested."
UNANSWERED = "The model gave no answer for {photos}."
NEW_ANSWER = "For {photos}, the model names a class that is not on offer: {detail}."
OTHERWISE = "A rule of the policy sends {photos} to review."
WORDS: dict[str, str] = {
    Reason.LOW_CONFIDENCE: "The model is unsure about {photos}.",
    Reason.UNSEEN_SOURCE: "It comes from a source that is new or not named.",
    HeldSource.reason: "Receipts from its source are always checked.",
    PhotosDisagree.reason: "The model gives its photos different classes.",
    UnusualPicture.reason: "Something is unusual about {photos}: {detail}.",
    "spare_capacity": "The model is fairly sure, and there is time to check.",
}
# These are said only where a photo's task holds no reason of its own.
BESIDE: dict[str, str] = {
    Reason.OTHER_IMAGE_IN_REVIEW: "Another photo of this receipt needs a check.",
    Reason.OTHER_IMAGE_REJECTED: "The model gave no answer for another photo of this receipt.",
}


def _sentences(entry: Entry, open_list: bool = False) -> Iterator[tuple[str, str]]:
    """Each with its detail."""
    if open_list and entry.reason.startswith(Fault.WRONG_LABEL_MAP):
        yield NEW_ANSWER, entry.reason.partition(": ")[2].partition(" is not one of ")[0]
    elif entry.reason.partition(":")[0] in list(Fault):
        yield UNANSWERED, ""
    elif entry.predicted is None:
        yield BLIND, ""
    else:
        for reason in entry.reason.split("; "):
            code, _, detail = reason.partition(": ")
            if code not in (*BESIDE, Reason.SPOT_CHECK):
                yield WORDS.get(code, OTHERWISE), detail or "its look"


def _photos(numbers: Sequence[int], total: int) -> str:
    if len(numbers) == total:
        return {1: "the photo", 2: "both photos"}.get(total, "all the photos")
    *others, last = map(str, numbers)
    return f"photos {', '.join(others)} and {last}" if others else f"photo {last}"


def field_in_words(entry: Entry) -> str:
    """Why the field is asked for, and last what the model read, unless that is hidden."""
    why = [words.format(photos="this field", detail=detail) for words, detail in _sentences(entry)]
    if entry.predicted is None:
        return " ".join(why)
    beside = "Another field of this receipt needs a check."
    return f"{' '.join(why) or beside}\nThe model read: {entry.predicted or EMPTY}"


def in_words(entries: Sequence[Entry], unreadable: Sequence[Entry], open_list: bool = False) -> str:
    """For the photos of one task. Those that can be shown are numbered from 1."""
    shown = [entry for entry in entries if entry not in unreadable]
    about = defaultdict(list)
    for number, entry in enumerate(shown, 1):
        for sentence in _sentences(entry, open_list):
            about[sentence].append(number)
    said = [
        words.format(photos=_photos(numbers, len(shown)), detail=detail)
        for (words, detail), numbers in about.items()
    ]
    said += [f"The file {entry.image} cannot be opened." for entry in unreadable]
    beside = [words for code, words in BESIDE.items() if code in entries[0].reason]
    return " ".join(dict.fromkeys(said or beside))
