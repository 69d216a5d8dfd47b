"""The state of the services, the cluster's counts, and their history."""

from collections.abc import Mapping

from msgspec.structs import asdict

from asched.bus.messages import encode
from asched_services.dashboard.source import Source


async def alive(_source: Source, _parameters: Mapping[str, str]) -> bytes:
    """It waits for nothing, so a late answer tells the page that this process is frozen."""
    return b"{}"


async def overview(source: Source, _parameters: Mapping[str, str]) -> bytes:
    status = await source.status()
    history = {"history": list(source.history.samples), "workerRates": source.history.worker_rates}
    return encode({"prefix": source.prefix} | asdict(status) | history)
