"""Gives each measurement a process of its own, so that none inherits another's heap or caches."""

import gc
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def in_fresh_process(measure: Callable[[Any], T], build: Callable[[], Any]) -> T:
    """Return `measure(build())`. The input is built over there, as it can be far too large to send."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, measure, build).result()


def _run(measure: Callable[[Any], T], build: Callable[[], Any]) -> T:
    work = build()
    gc.freeze()  # Or the collector's walks over the input would be timed as the scheduler's work.
    return measure(work)
