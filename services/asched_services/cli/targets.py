"""The objects that a verb acts on, named as kubectl names them: `TYPE NAME...`, `TYPE/NAME...`, `-l` or `--all`."""

from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

import click

from asched.bus.client import Change, Client, NodeView, PodView, Receipt
from asched.objects.errors import quote
from asched.objects.parse import KINDS
from asched.objects.parse.kinds import Kind
from asched_services.cli import terminal
from asched_services.cli.sending import find_pods

POD = KINDS["Pod"]
NODE = KINDS["Node"]
QUEUE = KINDS["Queue"]
GROUP = KINDS["CoschedulingGroup"]
"""It stands for every kind that is called PodGroup."""
_SHORT_NAMES = {
    "po": "Pod",
    "no": "Node",
    "ns": "Namespace",
    "svc": "Service",
    "rc": "ReplicationController",
    "rs": "ReplicaSet",
    "sts": "StatefulSet",
    "pc": "PriorityClass",
    "pg": "CoschedulingGroup",
    "pdb": "PodDisruptionBudget",
    "pv": "PersistentVolume",
    "pvc": "PersistentVolumeClaim",
    "sc": "StorageClass",
}
_SPELLINGS = {word: kind for kind in reversed(KINDS.values()) for word in (kind.name.lower(), kind.plural)}
_SPELLINGS |= {word: KINDS[name] for word, name in _SHORT_NAMES.items()}

pods_namespace_option = click.option("-n", "--namespace", default="default", help="Unless NAME is NAMESPACE/NAME.")
selector_option = click.option("-l", "--selector", default="", help="Labels, such as 'app=web,tier in (a,b),!canary'.")
all_option = click.option("--all", "everything", is_flag=True, help="Every one, of the namespace if they have one.")


class Targets(NamedTuple):
    kind: Kind
    keys: tuple[str, ...]
    """Empty for all that the selector matches."""
    namespace: str = ""
    selector: str = ""

    @property
    def noun(self) -> str:
        return self.kind.name.lower()

    def title(self, key: str) -> str:
        """Such as `pod/web`. It has the namespace only if that is not the command's."""
        return f"{self.noun}/{key.removeprefix(f'{self.namespace}/')}"

    def manifest(self, key: str, uid: str = "", **metadata: object) -> dict[str, Any]:
        namespace, _, name = key.rpartition("/")
        identity = {"namespace": namespace, "name": name, "uid": uid}
        return {"apiVersion": self.kind.api_versions[0], "kind": self.kind.name, "metadata": identity | metadata}

    async def pods(self, client: Client) -> list[PodView]:
        """Those that exist."""
        if not self.keys:
            return sorted((await client.pods(namespace=self.namespace, labels=self.selector)).items, key=_key)
        found = await find_pods(client, dict.fromkeys(self.keys))
        return [found[key] for key in self.keys if key in found]

    async def nodes(self, client: Client, *, images: bool = False) -> list[NodeView]:
        """Those that exist."""
        if not self.keys:
            return sorted((await client.nodes(labels=self.selector, images=images)).items, key=_key)
        return [node for key in self.keys for node in (await client.nodes(name=key, images=images)).items]

    async def watch(self, client: Client) -> AsyncGenerator[list[Change[Any]], None]:
        """First the pods or nodes that exist, and then each batch of changes to them."""
        name = self.keys[0].rpartition("/")[2] if len(self.keys) == 1 else ""
        namespaces = {key.partition("/")[0] for key in self.keys} or {self.namespace}
        namespace = namespaces.pop() if len(namespaces) == 1 else ""
        keys = set(self.keys)
        batches: AsyncGenerator[list[Change[Any]], None]
        if self.kind is POD:
            batches = client.watch_pods(namespace=namespace, name=name, labels=self.selector)
        else:
            batches = client.watch_nodes(name=name, labels=self.selector)
        async with aclosing(batches):
            async for changes in batches:
                yield [each for each in changes if not keys or each.object.key in keys]

    def require(self, found: Collection[str]) -> None:
        """Ends the command unless these keys include all that it names."""
        if missing := [key for key in self.keys if key not in found]:
            raise terminal.Failed(*(f"{self.noun} {key} not found" for key in missing))
        if not found:
            terminal.note(f"No {self.kind.plural} found{self.namespace and f' in namespace {self.namespace}'}.")


def parse_targets(
    words: Sequence[str],
    kinds: Collection[Kind],
    namespace: str = "",
    selector: str = "",
    *,
    everything: bool = False,
    implied: Kind | None = None,
) -> Targets:
    """`implied` is the kind if the words give none. With `everything`, they need give no name either."""
    if words and "/" in words[0] and words[0].partition("/")[0].lower() in _SPELLINGS:
        types, _, names = zip(*(word.partition("/") for word in words), strict=True)
    elif implied and not (words and len(kinds) > 1):
        types, names = (implied.name,), tuple(words)
    elif words:
        types, names = (words[0],), tuple(words[1:])
    else:
        raise click.UsageError("Give a type, and names or a selector.")
    kind, *others = dict.fromkeys(_kind(each, kinds) for each in types)
    if others:
        raise click.UsageError("Name objects of one type at a time.")
    if names and selector:
        raise click.UsageError("Give names or a selector, not both.")
    if not all(name.rpartition("/")[2] for name in names):
        raise click.UsageError("A name is empty.")
    if not (names or selector or everything):
        raise click.UsageError(f"Name a {kind.name.lower()}, or select some with -l.")
    namespace = namespace if kind.namespaced else ""
    keys = (name if "/" in name or not kind.namespaced else f"{namespace or 'default'}/{name}" for name in names)
    return Targets(kind, tuple(dict.fromkeys(keys)), namespace, selector)


def split_changes(words: Sequence[str], is_change: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """The words that name objects, and those that follow them."""
    count = next((index for index, word in enumerate(words) if is_change(word)), len(words))
    if stray := [word for word in words[count:] if not is_change(word)]:
        raise click.UsageError(f"{quote(stray[0])} is not a change, and names must come before the changes.")
    return list(words[:count]), list(words[count:])


def check_taken(receipt: Receipt, titles: Sequence[str]) -> None:
    """`titles` name the items that were sent."""
    rejections = sorted(receipt.rejections.items())
    if rejections:
        raise terminal.Failed(
            *(": ".join(filter(None, (titles[at], each.field, each.error))) for at, each in rejections)
        )


def _kind(word: str, kinds: Collection[Kind]) -> Kind:
    if (kind := _SPELLINGS.get(word.lower())) is None or kind not in kinds:
        raise click.UsageError(
            f"{quote(word)} is not one of {', '.join(dict.fromkeys(each.name.lower() for each in kinds))}."
        )
    return kind


def _key(view: PodView | NodeView) -> str:
    return view.key
