"""Quantities in every spelling that the API server takes: `0.5Gi`, `129e6`, `256m`, bare numbers."""

import re
from functools import lru_cache

from asched.objects.errors import InvalidError, quote

Quantity = str | int | float

CPU = "cpu"
MEMORY = "memory"
STORAGE = "ephemeral-storage"
PODS = "pods"

# Amounts saturate, as upstream's do. A node's saturate lower, so that a saturated request fits nowhere.
MAX_REQUEST = 2**63 - 1
MAX_ALLOCATABLE = 2**62

_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?[0-9]{1,9}))?")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_MAX_LENGTH = 1024
_COMMON = re.compile(r"([0-9]{1,18})(m|Ki|Mi|Gi|)")
_MILLI = {"m": 1, "": 1000, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30}


@lru_cache(maxsize=4096, typed=True)
def parse_milli(quantity: Quantity) -> int:
    """Thousandths, rounded up: the precision that the API server keeps."""
    if isinstance(quantity, str) and (common := _COMMON.fullmatch(quantity)):
        return int(common[1]) * _MILLI[common[2]]
    text = "" if isinstance(quantity, int) and abs(quantity) >= 10**_MAX_LENGTH else str(quantity)
    match = _SYNTAX.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if match is None or not text.strip():
        raise InvalidError("", f"{quote(quantity)} is not a quantity such as 500m, 2, 1.5Gi or 129e6")
    sign, whole, fraction, binary, decimal, power = match.groups("")
    digits = int(whole + fraction or 0)
    if sign == "-" and digits:
        raise InvalidError("", f"{quote(quantity)} must not be negative")
    if binary:
        digits <<= 10 * (1 + "KMGTPE".index(binary))
    exponent = 3 - len(fraction) + (_DECIMAL[decimal] if decimal else int(power or 0))
    # Past these bounds the result saturates either way, and 10**exponent would only burn time.
    scale: int = 10 ** min(abs(exponent), 2 * _MAX_LENGTH)
    return digits * scale if exponent >= 0 else -(-digits // scale)


def to_amount(resource: str, milli: int, most: int = MAX_REQUEST) -> int:
    """The unit that placement counts in: millicores for CPU, whole units for the rest."""
    amount = milli if resource == CPU else -(-milli // 1000)
    return amount if amount < most else most


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact spelling."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource in (MEMORY, STORAGE) or resource.startswith("hugepages-"):
        for power in range(6, 0, -1):
            if amount and amount % 1024**power == 0:
                return f"{amount // 1024**power}{'KMGTPE'[power - 1]}i"
    return str(amount)


def is_extended(resource: str) -> bool:
    """A device or other resource that Kubernetes itself does not define, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


def count_of(amount: int | str, total: int, *, round_up: bool) -> int:
    """From a valid count, or a percentage of the total such as `25%`."""
    return amount if isinstance(amount, int) else (int(amount[:-1]) * total + 99 * round_up) // 100
