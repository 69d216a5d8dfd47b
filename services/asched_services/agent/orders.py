"""The agent's side of its keeper."""

import asyncio
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import anyio
import msgspec
from msgspec import Struct

_KEEPER = (sys.executable, "-I", "-S", Path(__file__).with_name("keeper.py"))


class Order(Struct, rename="camel"):
    folder: str
    """Its name."""
    about: Mapping[str, Any]
    """The first line of its record."""
    arguments: Sequence[str]
    options: Mapping[str, Any]
    """Those of `Popen`."""
    output_bytes: int


class _Done(Struct):
    folder: str
    error: str


class Keeper:
    """One keeper process. It is a plain `Popen`, because an event loop kills its own children as it closes."""

    def __init__(self, root: Path, hidden: Sequence[Path]) -> None:
        self.has_ended = False
        self._process = subprocess.Popen(
            [*_KEEPER, root, *hidden],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"LC_ALL": "C.UTF-8"},
            start_new_session=True,
        )
        self._open: dict[str, asyncio.Future[str]] = {}
        self._writing = anyio.Lock()
        Thread(target=self._listen, args=[asyncio.get_running_loop()], daemon=True).start()

    async def run(self, order: Order) -> str:
        """Returns once this keeper is done with the task, or has died. Gives the error if it could not record it."""
        done = self._open[order.folder] = asyncio.Future[str]()
        async with self._writing:
            await anyio.to_thread.run_sync(self._write, msgspec.json.encode(order) + b"\n")
        return await done

    def _write(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        assert self._process.stdout
        with suppress(RuntimeError):  # The loop has closed.
            for line in self._process.stdout:
                loop.call_soon_threadsafe(self._settle, msgspec.json.decode(line, type=_Done))
            self._process.wait()
            loop.call_soon_threadsafe(self._settle_all)

    def _settle(self, done: _Done) -> None:
        if not (future := self._open.pop(done.folder)).done():
            future.set_result(done.error)

    def _settle_all(self) -> None:
        self.has_ended = True
        for folder in list(self._open):
            self._settle(_Done(folder, ""))


def refusal_to_hide(hidden: Sequence[Path]) -> str:
    """Why a keeper cannot hide these paths on this machine, if it cannot."""
    trial = subprocess.run([*_KEEPER, "/", *hidden], input="", capture_output=True, text=True, env={})
    return trial.stderr.strip().rpartition("\n")[2] or "it failed" if trial.returncode else ""
