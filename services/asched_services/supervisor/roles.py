"""The accounts of the server of `asched up`: the blocks of the shipped nats-roles.conf, copied as its comments say."""

import re
from collections.abc import Mapping
from pathlib import Path

from asched.bus.names import Names
from asched_services.logins import Logins

ACCOUNT = "ASCHED"
"""The services' own, which has the streams."""

_SHIPPED = Path(__file__).with_name("nats-roles.conf")
_MODELS = {
    "producer": ("PRODUCER", "producer"),
    "tenant": ("TENANT_TEAM_A", "team-a"),
    "node": ("NODE_EDGE_1", "edge-1"),
}
"""By role, the shipped account and the name that stands in it."""
_LOGIN = r"(?:# )?users: \[\{user: [^,]+, password: \$\w+"
_NODE_IMPORT = re.compile(r"^.*account: NODE_EDGE_1\b.*\n", re.MULTILINE)


def quoted(text: str) -> str:
    """Each byte is escaped, so that none means anything to the server's parser."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in text.encode(errors="surrogateescape")) + '"'


def accounts(logins: Logins) -> str:
    shipped = _SHIPPED.read_text()
    names = Names(logins.prefix)
    prefixes = {r"(?<![\w-])asched(?=\.)": names.prefix, r"ASCHED(?=_)": names.prefix.upper()}
    [node_import] = _NODE_IMPORT.findall(shipped)
    imports = []
    blocks = []
    for user, password in logins.roles.items():
        role, _, name = user.partition("-")
        model, stand_in = _MODELS[role]
        words = {_LOGIN: _login(user, password), model: f"USER_{user.encode().hex()}", stand_in: name} | prefixes
        blocks.append(_replaced(_block(shipped, model), words))
        imports += [_replaced(node_import, words)] if role == "node" else []
    own = {_LOGIN: _login(logins.user, logins.password), re.escape(node_import): "".join(imports)} | prefixes
    return f"accounts {{\n{_replaced(_block(shipped, ACCOUNT), own)}{''.join(blocks)}}}\n"


def _block(shipped: str, account: str) -> str:
    [block] = re.findall(rf"^  {account} \{{.*?^  \}}\n", shipped, re.DOTALL | re.MULTILINE)
    return str(block)


def _login(user: str, password: str) -> str:
    return f"users: [{{user: {quoted(user)}, password: {quoted(password)}"


def _replaced(text: str, by_pattern: Mapping[str, str]) -> str:
    """In one pass, so that no name is taken for a pattern."""
    replacements = list(by_pattern.values())
    patterns = "|".join(f"({pattern})" for pattern in by_pattern)
    return re.sub(patterns, lambda match: replacements[(match.lastindex or 0) - 1], text)
