"""Manifests with what plugins read, and configurations that enable plugins by import path."""

from tests.support import manifests

TEAM, TEAMS = "example.com/team", "example.com/teams"


def node(name, annotations=None, *, status=None, **fields):
    made = manifests.node(name, **fields)
    made["metadata"]["annotations"] = annotations or {}
    made["status"] |= status or {}
    return made


def pod(name, annotations=None, **fields):
    return manifests.pod(name, metadata={"annotations": annotations or {}}, **fields)


def profile_with(*plugins, args=None):
    paths = [f"{plugin.__module__}:{plugin.__qualname__}" for plugin in plugins]
    enabled = {"enabled": [{"name": path} for path in paths]}
    return manifests.profile(multiPoint=enabled, args=args and {paths[0]: args})


def enabling(*plugins, args=None):
    """`args` are the first plugin's."""
    return manifests.configuration(profile_with(*plugins, args=args))
