"""A tenant can nest an object's managedFields deeper than Python decodes, which would cost the whole list."""

import re

# No field in use lies nearly this deep.
_DEEPEST = 64
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(?P<open>[\[{])|(?P<close>[\]}])')


def flattened(text: bytes) -> bytes:
    """The same JSON, with the objects and arrays at the greatest depth emptied."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "open":
            depth += 1
            if depth == _DEEPEST:
                kept.append(text[start : token.end()])
                start = len(text)
        elif token.lastgroup == "close":
            if depth == _DEEPEST:
                start = token.start()
            depth -= 1
    return b"".join([*kept, text[start:]])
