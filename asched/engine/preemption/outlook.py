"""What columns can tell of one check, on every node at once, if pods of lower priority were evicted."""

from typing import NamedTuple

import numpy as np

from asched.framework.rules import Check
from asched.objects.quantity import PODS
from asched.plugins.exclusion import Exclusion
from asched.plugins.freeable import Held
from asched.plugins.node_resources_fit import HasRoom
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.snapshot import Snapshot


class Outlook(NamedTuple):
    check: Check
    may_pass: Mask
    """The other rows fail even without all their lower pods."""
    unclear: Mask
    """The rows on which only a trial shows whether it passes then."""
    unforeseen: Mask
    """The rows on which it may call for victims that neither of the next two accounts for."""
    room: HasRoom | None = None
    exclusion: Exclusion | None = None


def outlook_of(check: Check, priority: int, snapshot: Snapshot) -> Outlook:
    nowhere = np.zeros(snapshot.width, np.bool_)
    if check.reads == Reads.NODE:
        return Outlook(check, snapshot.cached(check), nowhere, nowhere)
    may_pass = check.after_evicting(snapshot, priority)
    if may_pass is not None and isinstance(check, HasRoom):
        return Outlook(check, may_pass, nowhere, nowhere, room=check)
    # Only room is known beside the pods that a row holds it for.
    holding = snapshot.cached(Held(PODS, priority)) > 0 if snapshot.held else nowhere
    if isinstance(check, Exclusion):
        if may_pass is None:
            return Outlook(check, snapshot.live, holding, nowhere)
        return Outlook(check, may_pass, holding | snapshot.residents.cut_rows(), nowhere, exclusion=check)
    may_pass = snapshot.live if may_pass is None else may_pass
    passes = check.whoever_leaves(snapshot)
    unclear = holding if passes is None else holding | (may_pass & ~passes)
    return Outlook(check, may_pass, unclear, unclear)
