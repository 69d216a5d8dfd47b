"""The shipped roles on a real server, with a second node and two tenants added as the file says."""

import re
import secrets
from pathlib import Path

import anyio
import pytest

from asched import Client
from asched.bus.jetstream.connection import Access, connect
from tests.support.nats import Server
from tests.support.services import PATIENCE_S, QUICK, Deployment

ROLES = Path(__file__).parents[2] / "services/deploy/nats-roles.conf"
USERS = ("services", "producer", "edge-1", "far.edge-1", "tenant-red", "tenant-blue")


class Roles:
    def __init__(self):
        self.passwords = {user: f"p{secrets.token_hex(8)}" for user in USERS}
        self.variables = {re.sub(r"\W", "_", user).upper() + "_PASSWORD": word for user, word in self.passwords.items()}
        text = ROLES.read_text()
        block = re.search(r"^  NODE_EDGE_1 \{.*?^  \}\n", text, re.DOTALL | re.MULTILINE)[0]
        self.config = text.replace(block, block + block.replace("edge-1", "far.edge-1").replace("EDGE_1", "FAR_EDGE_1"))
        line = re.search(r"^.*account: NODE_EDGE_1.*\n", text, re.MULTILINE)[0]
        copy = line.replace("edge-1", "far.edge-1").replace("EDGE_1", "FAR_EDGE_1")
        self.config = self.config.replace(line, line + copy)
        block = re.search(r"^  TENANT_TEAM_A \{.*?^  \}\n", text, re.DOTALL | re.MULTILINE)[0]
        for name in ("red", "blue"):
            copy = block.replace("# users", "users").replace("team-a", name).replace("TEAM_A", f"TENANT_{name.upper()}")
            self.config = self.config.replace(block, block + copy)
        self.deployment = None

    def access(self, user):
        return Access(self.deployment.server.url, user, self.passwords[user])

    def client(self, user):
        return Client(self.access(user), timeout=PATIENCE_S)

    def tenant(self, namespace):
        return Client(self.access(f"tenant-{namespace}"), tenant=namespace, timeout=PATIENCE_S)

    def connect(self, user):
        return connect(self.access(user), name="test", patience_s=PATIENCE_S)

    async def wait_for_answers(self):
        """The queue is ready before it answers, and a plain request is not sent again."""
        async with self.client("services") as client:
            await client.status()

    def login(self, user):
        return {"ASCHED_USER": user, "ASCHED_PASSWORD": self.passwords[user]}


@pytest.fixture(scope="module")
def shared():
    roles = Roles()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in roles.variables.items():
            patch.setenv(name, value)
        options = ["--user", "services", "--password", roles.passwords["services"], "--max-pending", 20]
        options += ["--heartbeat-grace", 3600]  # The tests share nodes, and only some send heartbeats.
        with Server(roles.config) as server, Deployment(server, *options, config=QUICK, prefix="asched") as deployment:
            roles.deployment = deployment.start_all()
            anyio.run(roles.wait_for_answers)
            yield roles


@pytest.fixture
def roles(shared):
    yield shared
    shared.deployment.check()
    shared.deployment.print_logs()
