"""When the active binder saves a checkpoint."""

import logging
from math import inf

import anyio

from asched.bus.checkpoints import Checkpoint, positions, would_trim
from asched.bus.follower import Follower
from asched.bus.jetstream.errors import ApiError, DamagedError, FullError, UnavailableError
from asched.bus.jetstream.streams import info
from asched.bus.outbox import Outbox
from asched.bus.signal import clock
from asched.state.outputs import Decision, Notice
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.binder")

_CHECK_INTERVAL_S = 1
_MAX_AGE_S = 3600
_FILLING = 0.5
"""Past this share of LOG's limit, any checkpoint that lets LOG be trimmed is due."""


async def keep_checkpointing(
    context: Context, log: Follower, decisions: Outbox[Decision], notices: Outbox[Notice]
) -> None:
    """Once LOG has grown by as much as the last checkpoint took, so that saving costs a fixed share of the work."""
    saved_at_bytes = 0
    saved_at = clock()
    size_bytes = 0
    reconnects = context.connection.reconnects
    newest = max(await positions(context.store), default=0)
    while True:
        await anyio.sleep(_CHECK_INTERVAL_S)
        try:
            if reconnects != context.connection.reconnects:
                reconnects = context.connection.reconnects
                if newest > max(await positions(context.store), default=0):
                    logger.error("Saving a checkpoint at once, since the newest is lost")
                    saved_at = -inf
            fill = await _fill(context)
            growth_bytes = log.read_bytes - saved_at_bytes
            metrics.LOG_FILL.set(fill)
            if (
                growth_bytes < max(context.settings.checkpoint_bytes, size_bytes)
                and clock() < saved_at + _MAX_AGE_S
                and not (growth_bytes and fill > _FILLING and await would_trim(context.store))
            ):
                continue
            checkpoint = Checkpoint(log.state)
            read_bytes = log.read_bytes
            head = checkpoint.head
            # A binder that starts from it would not know the outputs before it.
            while decisions.published < head.decided or notices.published < head.noticed:
                await anyio.sleep(0.05)
            await log.check()
            await checkpoint.save(context.store)
        except (UnavailableError, DamagedError, FullError, ApiError) as error:
            logger.warning("Checkpoint not saved: %s", error)
            continue
        saved_at_bytes = read_bytes
        saved_at = clock()
        size_bytes = checkpoint.size_bytes
        newest = head.position
        metrics.CHECKPOINT_POSITION.set(head.position)
        logger.info("Checkpoint saved", extra={"position": head.position, "bytes": size_bytes})
        del checkpoint  # It keeps alive every object that has changed since.


async def _fill(context: Context) -> float:
    log = await info(context.connection, context.names.log_stream)
    return log.bytes / log.max_bytes if log.max_bytes > 0 else 0
