"""Loops over columns that numba compiles for a large cluster, where numpy's pass for each operator adds up.

A loop does the same float operations as the code that it stands in for, so its answers are equal and not merely close.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, get_type_hints

from asched.snapshot.columns import Column, Indexes

MIN_NODES = 1000
"""Compiling takes over a second and 130 MB, which a smaller cluster would never earn back."""
_TYPES: dict[object, str] = {
    tuple[int, int]: "UniTuple(intp, 2)",
    float: "f8",
    int: "intp",
    bool: "b1",
    Column: "f8[::1]",
    Indexes: "intp[::1]",
    type(None): "void",
}


class Loop:
    def __init__(self, source: Callable[..., Any], *helpers: Callable[..., float]) -> None:
        """`helpers` are the functions that `source` calls."""
        self.run: Callable[..., Any] | None = None
        """None until it is compiled, and for ever where numba is not installed."""
        self.source = source
        self.helpers = helpers
        LOOPS.append(self)


LOOPS: list[Loop] = []


@cache
def compile_all() -> None:
    with suppress(ImportError):
        from numba import njit
        from numba.extending import register_jitable

        for loop in LOOPS:
            for helper in loop.helpers:
                register_jitable(error_model="numpy")(helper)
            *arguments, result = (_TYPES[each] for each in get_type_hints(loop.source).values())
            loop.run = njit(f"{result}({', '.join(arguments)})", error_model="numpy")(loop.source)
        gc.collect()  # Or the compiler's garbage would make a collection due during some pod's attempt.
