"""Makes asched a scheduler of a Kubernetes cluster, as one more user of the public subjects.

    API server ──watching──▶ mirror ──publishing──▶ asched ──following──▶ acting ──▶ API server

The bridge stores nothing. As it takes over it lists both sides, claims the prefix, tells asched how the cluster stands,
and finishes what asched has decided and the cluster does not show. A standby watches nothing: if its view were behind
its predecessor's, it would delete pods from asched that exist.
"""

import logging
from math import inf

import anyio
from anyio.abc import TaskGroup

from asched.bus.client import Client, ExpiredError, Receipt, UnavailableError
from asched.objects.parse import KINDS
from asched_services.bridge.acting import DryRun, Live
from asched_services.bridge.api import Api, connect
from asched_services.bridge.credentials import Credentials
from asched_services.bridge.following import Follower
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.ownership import Claim
from asched_services.bridge.publishing import Publisher
from asched_services.bridge.stripping import Stripper
from asched_services.bridge.watching import Watcher, served_path
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.bridge")

_COMPARE_INTERVAL_S = 300
"""A comparison repairs what others wrote to asched, such as a bridge that woke up without its lease."""


async def serve(context: Context) -> None:
    settings = context.settings
    configuration = settings.configuration
    for name in sorted(settings.bridge.schedulers - configuration.profiles.keys()):
        logger.warning("The configuration has no profile %a, so that scheduler name's pods will wait", name)
    async with connect(Credentials(settings.bridge.kubeconfig), configuration.qps, configuration.burst) as api:
        for kind in KINDS:  # So that ready means that the credentials and rights are good.
            await served_path(api, kind)
        async with Client(settings.access, prefix=context.names.prefix, timeout=inf) as client, context.leading():
            try:
                async with anyio.create_task_group() as tasks:
                    await _lead(context, api, client, tasks)
            except* ExpiredError as errors:
                raise UnavailableError(str(errors.exceptions[0])) from None  # Which starts the service again.


async def _lead(context: Context, api: Api, client: Client, tasks: TaskGroup) -> None:
    mirror = await _mirrored(context, api, tasks)
    publisher = Publisher(Claim(context.connection, context.names, client, mirror), context.names, mirror)
    logger.info("Listed the cluster", extra={kind: len(mirror.objects[kind]) for kind in ("Node", "Pod")})
    await publisher.claim()
    stored = await publisher.barrier()
    await _compare(client, mirror, stored)
    pods = await client.pods(after=stored)
    await publisher.publish()
    if pods.items:  # A release goes to the other inbox, and must not overtake the news of what has taken the room.
        await client.status(after=await publisher.barrier())
    timeout_s = context.settings.configuration.bind_timeout_s
    dry_run = context.settings.bridge.dry_run
    follower = Follower(mirror, DryRun() if dry_run else Live(api, mirror, client, tasks, context.name, timeout_s))
    await follower.inherit(pods.items)
    tasks.start_soon(publisher.run)
    tasks.start_soon(follower.follow_decisions, client, pods.sequence)
    tasks.start_soon(follower.follow_events, client, pods.metadata.event_sequence)
    tasks.start_soon(_keep_comparing, client, mirror, publisher)
    logger.info("In step with the cluster")


async def _mirrored(context: Context, api: Api, tasks: TaskGroup) -> Mirror:
    options = context.settings.bridge
    preempts = not options.dry_run  # asched remembers its victims, and the next bridge would delete them.
    others = preempts and options.preempt_others
    inputs = context.settings.configuration.plugin_inputs
    stripper = Stripper(options.schedulers, own_victims=preempts, other_victims=others, inputs=inputs)
    mirror = Mirror()
    watchers = [Watcher(api, kind, stripper, mirror) for kind in KINDS]
    for watcher in watchers:
        tasks.start_soon(watcher.run)
    for watcher in watchers:
        await watcher.listed.wait()
    return mirror


async def _compare(client: Client, mirror: Mirror, after: Receipt) -> None:
    for kind in KINDS:
        held = await client.objects(kind, after=after)
        mirror.compare_with(kind, {each.key: each.metadata.uid for each in held.items})


async def _keep_comparing(client: Client, mirror: Mirror, publisher: Publisher) -> None:
    while True:
        await anyio.sleep(_COMPARE_INTERVAL_S)
        await _compare(client, mirror, await publisher.barrier())
