"""Checks that asched accepts whatever the API server does: `python -m conformance.acceptance`.

Each field of some valid manifests is given each of some odd values in turn, and sent to a real API server as a dry run.
If it is accepted, asched must read the object as it was sent and as the API server returns it, and find both the same.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import yaml
from msgspec.structs import replace

from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched.objects.pod import Pod
from asched.objects.policy import PriorityClass
from conformance import programs
from conformance.control_plane import ControlPlane, collection_url, control_plane, url
from conformance.corpus import Json

SEEDS = Path(__file__).with_name("acceptance.yaml")
Field = tuple[str | int, ...]

ABSENT = object()
TEXTS = [
    "",
    " ",
    "a b",
    "A_b",
    "a/b/c",
    "x.io/a",
    "\t",
    "é",
    "x" * 64,
    "x" * 1100,
    "-1",
    "0",
    "007",
    "050%",
    "Gi",
    "1e3",
]
NUMBERS = [0, -1, 101, 70_000, 2**31 - 1, 2**62]


def fields(value: Any, path: Field = ()) -> Iterator[tuple[Field, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from fields(item, (*path, key))


def odd_values(value: Any, name: str | int) -> list[Any]:
    match value:
        case bool():
            return [not value]
        case int():
            return [*NUMBERS]
        case str():
            return [*TEXTS]
        case list():
            return [[], value * 2, value * 1100]
        case dict() if name in ("labels", "matchLabels", "requests", "limits", "allocatable", "capacity", "podFixed"):
            sample = next(iter(value.values()))
            return [{}, value | {f"x.io/k{n}": sample for n in range(100)}, *(value | {key: sample} for key in TEXTS)]
    return [{}]


def with_value(whole: Any, path: Field, value: Any) -> Any:
    copy = whole.copy()
    if len(path) > 1:
        copy[path[0]] = with_value(whole[path[0]], path[1:], value)
    elif value is ABSENT:
        del copy[path[0]]
    else:
        copy[path[0]] = value
    return copy


def read(manifest: Json) -> Object:
    parsed = parse_manifest(manifest["kind"], json.dumps(manifest).encode(), as_kubelet=True)
    if isinstance(parsed, Pod) and parsed.shape.spec.unsupported:
        raise InvalidError("", f"{parsed.shape.spec.unsupported} is not supported")
    return parsed


def meaning(manifest: Json, like: Json) -> object:
    """Apart from what only an API server fills in: the identity that `like` has, the status and the priority."""
    identity = {name: like["metadata"][name] for name in ("uid", "creationTimestamp")}
    parsed = read(manifest | {"metadata": manifest["metadata"] | identity, "status": None})
    if isinstance(parsed, Pod):
        return replace(
            parsed, shape=parsed.shape.with_spec(replace(parsed.shape.spec, priority=0, preemption_policy=""))
        )
    return replace(parsed, preemption_policy="") if isinstance(parsed, PriorityClass) else parsed


def fault(sent: Json, returned: Json, path: Field, value: Any) -> str:
    """Kubernetes' own programs write a status, so it is read only as it is returned.

    A null label or amount is absent to asched, and empty to the API server, so nulls are not compared.
    """
    try:
        read(returned)
        if path[0] != "status":
            read(sent)
            if value is not None and meaning(sent, returned) != meaning(returned, returned):
                return "reads differently as sent and as returned"
    except InvalidError as error:
        return str(error)[:160]
    return ""


def verdicts(plane: ControlPlane, seed: Json) -> Iterator[str]:
    """For each variant that the API server accepts: what asched has against it, or nothing."""
    status, stored = plane.request(
        "POST", collection_url(seed), seed | {"metadata": seed["metadata"] | {"name": "stored"}}
    )
    if status != 201:
        raise click.ClickException(f"{SEEDS.name} has an invalid {seed['kind']}: {stored['message']}")
    for path, usual in fields(seed):
        for value in [ABSENT, None, *odd_values(usual, path[-1])] if path[0] not in ("apiVersion", "kind") else []:
            sent = with_value(seed, path, value)
            if path[0] == "status":
                body = stored | {"status": sent.get("status")}
                status, returned = plane.request("PUT", f"{url(stored)}/status?dryRun=All", body)
            else:
                status, returned = plane.request("POST", f"{collection_url(seed)}?dryRun=All", sent)
            if status < 300:
                found = fault(sent, returned, path, value)
                shown = "absent" if value is ABSENT else ascii(value)[:40]
                yield found and f"{seed['kind']} {'.'.join(map(str, path))} = {shown}: {found}"


@click.command()
def main() -> None:
    """Exits 1 if asched refuses an object that the API server accepts."""
    try:
        binaries = programs.find()
    except programs.SetupError as error:
        raise click.ClickException(str(error)) from error
    with control_plane(binaries) as plane:
        found = [each for seed in yaml.safe_load_all(SEEDS.read_text()) for each in verdicts(plane, seed)]
    faults = list(filter(None, found))
    click.echo(
        "\n".join([*faults, f"asched reads {len(found) - len(faults)} of {len(found)} objects that were accepted"])
    )
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(prog_name="python -m conformance.acceptance")
