"""The client's calls need no more than docs/protocol.md says."""

import json
from contextlib import aclosing

import pytest

from asched import Client
from asched.bus.client import RefusedError
from tests.support.manifests import node, pod
from tests.support.nats import Server
from tests.support.services import PATIENCE_S, QUICK, Deployment

pytestmark = [pytest.mark.server, pytest.mark.anyio]


def reading(stream, subject=""):
    actions = [f"STREAM.INFO.{stream}", f"CONSUMER.CREATE.{stream}.*{subject}"]
    actions += [f"CONSUMER.MSG.NEXT.{stream}.*", f"CONSUMER.DELETE.{stream}.*"]
    return [f"$JS.API.{action}" for action in actions]


ALLOWED = {
    "producer": ["asched.pods", "asched.query.pods", *reading("ASCHED_REJECTED")],
    "agent": [
        *(f"asched.{subject}.a.b" for subject in ("reports", "heartbeats", "query.node")),
        *reading("ASCHED_DECISIONS", ".asched.*.a.b"),
    ],
}
USERS = [
    {"user": user, "password": user, "permissions": {"publish": subjects, "subscribe": [f"{user}.>"]}}
    for user, subjects in ALLOWED.items()
]
CONFIG = f"authorization {{ users: {json.dumps([*USERS, {'user': 's', 'password': 's'}])} }}\nno_auth_user: s"


async def test_a_job_runs_with_the_least_permissions():
    with Server(CONFIG) as server, Deployment(server, config=QUICK, prefix="asched") as deployment:
        deployment.start_all()
        producer, agent = (
            Client(server.url, user=user, password=user, inbox_prefix=user, timeout=PATIENCE_S) for user in ALLOWED
        )
        async with producer, agent:
            after = await agent.report_node(node("a.b"))
            await agent.heartbeat("a.b")
            listing = await agent.pods(node="a.b", after=after)
            assert (await producer.submit(pod("bad", cpu="x"))).status == "rejected"
            job = (await producer.submit(pod("job"))).pod
            async with aclosing(agent.decisions(node="a.b", after=listing.sequence)) as decisions:
                await agent.report_pod(await anext(decisions), "Succeeded")
            assert (await producer.wait(job)).status.phase == "Succeeded"

            for call in (
                agent.pods(),
                anext(agent.decisions(node="c")),
                agent.heartbeat("c"),
                producer.apply(node("c")),
            ):
                with pytest.raises(RefusedError, match="permissions do not allow"):
                    await call
