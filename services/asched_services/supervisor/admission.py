"""Who may reach the server of `asched up`, when it keeps logins: its address, its TLS and its accounts."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from asched.bus.jetstream.access import Access
from asched_services.agent.machine import is_loopback
from asched_services.logins import Logins, changing_logins, new_password, read_logins, user_of
from asched_services.supervisor.certificates import certify
from asched_services.supervisor.children import LOOPBACK
from asched_services.supervisor.roles import ACCOUNT, accounts, quoted

_EVERY_ADDRESS = {"0.0.0.0": LOOPBACK, "::": "::1"}
"""Each with the address by which this machine then reaches the server."""


class Roles(NamedTuple):
    """What `asched up` asks for."""

    prefix: str
    listen: str = LOOPBACK
    advertise: str | None = None
    node: str = ""
    """That of its own agent."""


class Admission:
    def __init__(self, data: Path, port: int, roles: Roles, operator: dict[str, str]) -> None:
        """Makes what is missing in `data`, which the caller has locked. `operator` may have a user and a password."""
        self._data = data
        self._tls = ""
        here = _EVERY_ADDRESS.get(roles.listen, roles.listen)
        public = roles.advertise or (socket.gethostname() if roles.listen in _EVERY_ADDRESS else roles.listen)
        if is_exposed := not is_loopback(roles.listen):
            path = quoted(str(certify(data, [here, public])))
            self._tls = f"tls {{ cert_file: {path}, key_file: {path}, timeout: 10 }}\n"
        with changing_logins(data) as logins:
            logins.user = operator.get("user", logins.user)
            logins.password = operator.get("password", logins.password)
            logins.prefix = roles.prefix
            logins.url = _url("tls" if is_exposed else "nats", here, port)
            logins.public_url = _url("tls", public, port) if is_exposed else ""
            logins.running = True
            if roles.node:
                logins.roles.setdefault(user_of("node", roles.node), new_password())
        self.logins: Logins = logins
        # Streams belong to an account, and those of a server that had no accounts would be out of reach.
        anonymous, own = (data / "jetstream" / account for account in ("$G", ACCOUNT))
        if anonymous.exists() and not own.exists():
            anonymous.rename(own)

    def access(self, user: str = "") -> Access:
        return self.logins.access(self._data, user)

    def configuration(self) -> str:
        return self._tls + accounts(self.logins)

    def reloads(self) -> list[str]:
        """The configurations to load in turn if `asched credentials` has changed the roles. Raises OSError.

        The imports of an account that a reload adds work only after another reload. So the first adds it with a
        password that nobody has.
        """
        known = self.logins
        self.logins = read_logins(self._data) or known
        if self.logins.roles == known.roles:
            return []
        closed = {user: known.roles.get(user) or new_password() for user in self.logins.roles}
        return [self._tls + accounts(replace(self.logins, roles=closed)), self.configuration()]

    def close(self) -> None:
        with suppress(OSError):
            if read_logins(self._data):
                with changing_logins(self._data) as logins:
                    logins.running = False


def _url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
