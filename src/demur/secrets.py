"""Keep passwords and tokens out of all that demur writes or says."""

import re
from urllib.parse import quote, unquote, unquote_plus

MASK = "***"
# A password may hold spaces, so one in the user part runs to the line's last @, and one in the
# query to the line's end. Digits alone after the colon are a port.
_URI = re.compile(r"://(?:[^\s/:@]*:(?!\d+\b(?!\S*@)).*@)?(?:\S*[?&]password=.*|\S*)")
_QUERY = re.compile(r"\?(?=\w+=)")
_IN_QUERY = re.compile(r"(?i)((?:^|&)[^&=]*(?:pass|pwd|secret|token|key)[^&=]*=)([^&]*)")


def _parts(uri: str) -> tuple[str, str, str, str]:
    """The scheme, the user part, the place and the query. A path has no user part.

    People do not escape a password, so the user part runs up to the last @ before any query.
    """
    scheme, slashes, rest = uri.partition("://")
    rest, query = [*_QUERY.split(rest, 1), ""][:2]
    user, _, place = ("", "", rest) if rest.startswith("/") else rest.rpartition("@")
    return scheme + slashes, user, place, query


def masked(uri: str) -> str:
    """Without its user part and its query, either of which can hold a secret."""
    scheme, user, place, query = _parts(uri)
    if "@" in query:  # the question mark may be a part of the password
        return scheme + MASK
    return f"{scheme}{f'{MASK}@' if user else ''}{place}{f'?{MASK}' if query else ''}"


def escaped(uri: str) -> str:
    """With a password's slashes and at signs spelled as database drivers and HTTP need them."""
    scheme, user, place, query = _parts(uri)
    user = quote(user, safe="%:")
    query = _IN_QUERY.sub(lambda found: found[1] + quote(found[2], safe="%:+"), query)
    return f"{scheme}{f'{user}@' if user else ''}{place}{f'?{query}' if query else ''}"


def _secrets_in(uri: str) -> list[str]:
    _, user, _, query = _parts(uri)
    named = [unquote_plus(value) for _, value in _IN_QUERY.findall(query)]
    return [user.partition(":")[2], *named]


def holds_secret(uri: str) -> bool:
    return any(_secrets_in(uri))


def redact(text: str, *uris: str) -> str:
    """Mask each URI in a text.

    The secrets of `uris` are masked wherever they stand, which is only for a driver's own errors:
    a password can be any word, such as the name of a model.
    """
    known = [secret for uri in uris for secret in _secrets_in(uri) if secret]
    spellings = {each for s in known for each in (s, quote(s, safe="%:"), unquote(s))}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _URI.sub(lambda found: masked(found[0]), text)
