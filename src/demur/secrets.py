"""Keep passwords and tokens out of all that demur writes or says."""

import re


def redact(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)
