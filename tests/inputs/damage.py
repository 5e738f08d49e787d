"""Seeded damage to sound files. DEMUR_FUZZ_ROUNDS makes the tests go on for longer."""

import io
import os
import zipfile

ROUNDS = int(os.environ.get("DEMUR_FUZZ_ROUNDS", "60"))
PIECES = [
    *(b",", b";", b'"', b"\n", b"\r", b"\t", b"\0", b"\xff", b" ", b"[", b"]", b"{", b"}", b"-"),
    *(b"1e999", b"nan", b"null", b"true", b"\\ud800", b"logit_", b"prob", b"label", b"9" * 400),
]


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at = chance.randrange(len(content) + 1)
        piece = chance.choice([b"", chance.randbytes(1), *chance.choices(PIECES, k=4)])
        content[at : at + chance.choice([0, 1, len(piece), len(piece), 30])] = piece
    return bytes(content)


def mutated_inside(content, chance):
    """A sound zip around one damaged part."""
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        victim = chance.choice([name for name in old.namelist() if "theme" not in name])
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            for name in old.namelist():
                part = old.read(name)
                new.writestr(name, mutated(part, chance) if name == victim else part)
    return packed.getvalue()
