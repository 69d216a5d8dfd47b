"""Checks that asched accepts whatever the API server does: `python -m conformance.acceptance`.

Each field of some valid manifests is given each of some odd values in turn, and sent to a real API server as a dry run.
If it is accepted, asched must read the object both as it was sent and as the API server returns it.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import yaml

from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched.objects.pod import Pod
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


def refusal(manifest: Json) -> str:
    try:
        parsed = parse_manifest(manifest["kind"], json.dumps(manifest).encode(), as_kubelet=True)
    except InvalidError as error:
        return str(error)
    return parsed.shape.spec.unsupported if isinstance(parsed, Pod) else ""


def verdicts(plane: ControlPlane, seed: Json) -> Iterator[str]:
    """For each variant that the API server accepts: what asched has against it, or nothing.

    A status is written by Kubernetes' own programs, so it is read only as it is returned.
    """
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
                fault = refusal(returned) or ("" if path[0] == "status" else refusal(sent))
                shown = "absent" if value is ABSENT else ascii(value)[:40]
                yield fault and f"{seed['kind']} {'.'.join(map(str, path))} = {shown}: {fault[:160]}"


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
