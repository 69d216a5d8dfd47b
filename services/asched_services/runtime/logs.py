"""Structured logs on standard error: JSON lines, or key=value text on a terminal."""

import logging
import sys

import structlog


def configure(service: str, level: str, style: str) -> None:
    """The library logs through `logging`, so that is where both meet."""
    as_json = style == "json" or (style == "auto" and not sys.stderr.isatty())
    # Either way control characters are escaped: a user's text cannot forge a line.
    renderer = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.processors.KeyValueRenderer(key_order=["timestamp", "level", "service", "event"])
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.stdlib.add_log_level,
                structlog.stdlib.ExtraAdder(),
                structlog.processors.TimeStamper(fmt="iso"),
                lambda _logger, _method, event: {**event, "service": service},
                structlog.processors.format_exc_info,
            ],
            processor=renderer,
        )
    )
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
