"""From manifests to objects, with the API server's defaults and validation."""

from asched.objects.parse.envelope import Refusal, parse_message, parse_report
from asched.objects.parse.kinds import KINDS, parse_as, parse_deletion, parse_manifest
from asched.objects.parse.plugin_inputs import PluginInputs

__all__ = [
    "KINDS",
    "PluginInputs",
    "Refusal",
    "parse_as",
    "parse_deletion",
    "parse_manifest",
    "parse_message",
    "parse_report",
]
