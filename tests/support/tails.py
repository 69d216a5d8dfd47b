"""Makes a stream lose its tail, as a power cut does to a server that does not sync."""

import shutil
from contextlib import contextmanager


@contextmanager
def losing_tail(deployment, *streams):
    """What these streams store within the block is lost. The server is stopped when the block has ended."""
    server = deployment.server
    folders = [server.store / "jetstream/$G/streams" / deployment.outside.stream_name(each) for each in streams]
    server.stop()
    for folder in folders:
        shutil.copytree(folder, server.directory / folder.name)
    server.start()
    yield
    server.kill()
    for folder in folders:
        shutil.rmtree(folder)
        (server.directory / folder.name).rename(folder)
    deployment.outside.forget()
