"""Small file systems of a test's own. Mounting takes root, so without it the test is skipped."""

import errno
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def mounted(folder, *source):
    folder.mkdir()
    try:
        subprocess.run(["mount", *source, folder], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"cannot mount a file system: {error}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def small_disk(folder):
    """Smaller than what the streams reserve."""
    return mounted(folder, "-t", "tmpfs", "-o", "size=32m", "tmpfs")


@contextmanager
def full(disk):
    with pytest.raises(OSError) as raised:
        (disk / "filler").write_bytes(bytes(33 << 20))
    assert raised.value.errno == errno.ENOSPC
    yield
    (disk / "filler").unlink()
