"""Image references, resolved as a container runtime resolves them."""

from functools import lru_cache


def with_default_tag(reference: str) -> str:
    """All that kube-scheduler does to a pod's image before it compares strings."""
    return reference if reference.rfind(":") > reference.rfind("/") else f"{reference}:latest"


@lru_cache(maxsize=16384)
def identities(reference: str) -> tuple[str, ...]:
    """The fully qualified forms of a reference. The first is what a pull asks for: a digest outranks a tag."""
    named, _, digest = reference.partition("@")
    repository, tag = named, ""
    if named.rfind(":") > named.rfind("/"):
        repository, _, tag = named.rpartition(":")
    registry, slash, path = repository.partition("/")
    if not slash or not ("." in registry or ":" in registry or registry == "localhost" or registry != registry.lower()):
        registry, path = "docker.io", repository
    if registry == "index.docker.io":
        registry = "docker.io"
    if registry == "docker.io" and "/" not in path:
        path = f"library/{path}"
    by_tag, by_digest = f"{registry}/{path}:{tag or 'latest'}", f"{registry}/{path}@{digest}"
    if not digest:
        return (by_tag,)
    return (by_digest, by_tag) if tag else (by_digest,)


@lru_cache(maxsize=4096)
def to_pull(references: tuple[str, ...]) -> tuple[str, ...]:
    """What a runtime would ask a registry for, each image once."""
    return tuple(dict.fromkeys(identities(reference)[0] for reference in references if reference))
