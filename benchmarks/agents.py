"""`python -m benchmarks.agents URL NODE...` follows each node as its agent would, and prints what each one reads."""

import asyncio
import resource
import sys

from asched import Client

STARTING_AT_ONCE = 20


async def follow(url: str, node: str, starting: asyncio.Semaphore) -> None:
    await starting.acquire()
    async with Client(url) as client:
        listing = await client.pods(node=node)
        starting.release()
        print("following", node, flush=True)
        async for decision in client.decisions(node=node, after=listing.sequence):
            print("read", decision.metadata.name, node, flush=True)


async def main(url: str, *nodes: str) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Each agent has a connection of its own.
    starting = asyncio.Semaphore(STARTING_AT_ONCE)
    await asyncio.gather(*(follow(url, node, starting) for node in nodes))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
