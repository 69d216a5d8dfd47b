"""The logins that `asched up` keeps in its data folder, for its owner alone."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from asched.bus.jetstream.access import Access

Role = Literal["node", "producer", "tenant"]

SECRETS = "secrets"
"""They have a folder of their own so that an agent can hide it. A hidden file would show again once it is replaced."""
LOGINS_FILE = f"{SECRETS}/logins.json"
AUTHORITY_FILE = f"{SECRETS}/ca.pem"


def default_data() -> Path:
    # Path.home raises for a user who has none, and every command asks for this.
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")) / "asched"  # noqa: PTH111


def new_password() -> str:
    return f"p{secrets.token_hex(24)}"


def user_of(role: Role, name: str) -> str:
    return f"{role}-{name}"


class Logins(Struct, rename="camel"):
    user: str = "services"
    password: str = msgspec.field(default_factory=new_password)
    """That of the services and their operator."""
    roles: dict[str, str] = {}
    """The other users' passwords."""
    prefix: str = ""
    url: str = ""
    """Where the server last listened, for this machine."""
    public_url: str = ""
    """The same for other machines, if they can reach it. It then demands TLS."""
    running: bool = False

    def access(self, data: Path, user: str = "") -> Access:
        """That of the operator, or of one of `roles`."""
        login = (user, self.roles[user]) if user else (self.user, self.password)
        return Access(self.url, *login, tls_ca=str(data.resolve() / AUTHORITY_FILE) if self.public_url else None)


def read_logins(data: Path) -> Logins | None:
    """Raises OSError if they are there and cannot be read."""
    path = data / LOGINS_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Logins)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise OSError(0, f"{LOGINS_FILE} is damaged: {error}") from None


@contextmanager
def changing_logins(data: Path) -> Iterator[Logins]:
    """Makes them if there are none. Readers see the whole change or none of it."""
    with open(data / SECRETS / "lock", "ab", opener=_private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        logins = read_logins(data) or Logins()
        yield logins
        write_private(data / LOGINS_FILE, msgspec.json.format(msgspec.json.encode(logins)) + b"\n")


def write_private(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=_private) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
