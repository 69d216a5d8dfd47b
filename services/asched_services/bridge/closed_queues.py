"""What stands in for a Queue that asched cannot read. Left out, it would leave its namespaces with no limit."""

from contextlib import suppress
from typing import Any

from msgspec import Raw, json

from asched.objects import limits
from asched.objects.errors import InvalidError
from asched.objects.parse import KINDS
from asched.objects.quantity import PODS

_KIND = KINDS["Queue"]


def closed_queue(raw: Raw) -> bytes:
    """It admits no pod, and keeps all of the spec that can be read: without its quota its pods could be reclaimed."""
    source = json.decode(raw)
    given = spec if isinstance(spec := source.get("spec"), dict) else {}
    metadata = {key: source["metadata"][key] for key in ("name", "uid")}

    def manifest(**fields: Any) -> dict[str, Any]:
        closed = fields | {"limit": {PODS: 0}}
        return {"apiVersion": _KIND.api_versions[0], "kind": _KIND.name, "metadata": metadata, "spec": closed}

    def is_valid(**fields: Any) -> bool:
        with suppress(InvalidError):
            return bool(_KIND.parse(manifest(**fields)))
        return False

    kept = {key: given[key] for key in ("parent", "weight") if key in given and is_valid(**{key: given[key]})}
    if isinstance(quota := given.get("quota"), dict):
        valid = [(resource, amount) for resource, amount in quota.items() if is_valid(quota={resource: amount})]
        kept["quota"] = dict(valid[: limits.RESOURCES])
    if isinstance(namespaces := given.get("namespaces"), list):
        kept["namespaces"] = [each for each in namespaces if is_valid(namespaces=[each])]
    return json.encode(manifest(**kept))
