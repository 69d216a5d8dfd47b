"""How deep a JSON text nests, without decoding it."""

from itertools import accumulate

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_SQUARE = bytes.maketrans(b"{}", b"[]")


def seems_deeper(data: bytes, most: int) -> bool:
    """Brackets inside strings count too, so they can fool it either way."""
    brackets = rest = data.translate(_SQUARE, _NOT_BRACKETS)
    for peeled in range(8):  # Each pass takes off one level at most, and most of a wide message.
        if len(rest) + peeled <= most:
            return False
        rest = rest.replace(b"[]", b"")
    return max(accumulate(1 if bracket in b"[" else -1 for bracket in brackets)) > most
