"""A process that a test starts, and all that it starts in turn."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def process_group(command, environment, log):
    """Gives the group's leader, and kills the group at the end. Its output goes to the file `log`."""
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())
