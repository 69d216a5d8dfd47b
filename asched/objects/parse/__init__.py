"""From manifests to objects, with the API server's defaults and validation."""

from asched.objects.parse.envelope import Refusal, parse_message, parse_report
from asched.objects.parse.kept import Kept
from asched.objects.parse.manifest import KINDS, parse_deletion, parse_manifest

__all__ = ["KINDS", "Kept", "Refusal", "parse_deletion", "parse_manifest", "parse_message", "parse_report"]
