"""`asched recover`."""

import anyio
import click

from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import connect
from asched.bus.jetstream.errors import BusError
from asched.bus.jetstream.streams import info
from asched.bus.names import Names
from asched.bus.recovery import recover
from asched.bus.store import Storage, Store
from asched_services.cli import terminal
from asched_services.cli.connection import connection_options, timeout_option

_CONNECT_S = 10


@click.command()
@click.option("--dry-run", is_flag=True, help="Change nothing, and say what the next step would be.")
@timeout_option(90, "How long to wait for intake and nodes to read their inboxes.")
@connection_options()
def command(access: Access, names: Names, dry_run: bool, timeout: float) -> None:
    """Go on from streams that disagree, after a service has stopped and asked for this.

    It says what it gives up. The other services may keep running, and on whole streams it changes nothing.
    """

    async def work() -> None:
        async with connect(access, name="asched-recover", patience_s=_CONNECT_S) as connection:
            await info(connection, names.log_stream)  # A mistyped prefix must not pass for a whole one.
            steps = 0
            async for step in recover(Store(connection, names, Storage()), dry_run=dry_run, patience_s=timeout):
                steps += 1
                terminal.say(step)
            if not steps:
                terminal.say("The streams need no recovery.")
            else:
                terminal.say("Nothing was changed." if dry_run else "Recovered. Have agents list their pods again.")

    try:
        anyio.run(work)
    except BusError as error:
        raise terminal.Failed(str(error)) from None
