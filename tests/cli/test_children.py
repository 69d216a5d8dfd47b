import sys

import pytest

from asched_services.runtime.process import NEEDS_RECOVERY
from asched_services.supervisor import children


def revive_often(status):
    child, told = children.Child("binder", [sys.executable, "-S", "-c", f"raise SystemExit({status})"]), []
    for _ in range(6):
        child.process.wait()
        child.revive(told.append)
    child.process.wait()
    return told


def test_a_service_that_keeps_ending_ends_up():
    with pytest.raises(children.SupervisorError, match="binder keeps ending"):
        revive_often(1)


def test_one_that_waits_for_a_recovery_is_tried_for_ever(monkeypatch):
    monkeypatch.setattr(children, "_RECOVERY_PAUSE_S", 0)
    assert ["asched recover" in line for line in revive_often(NEEDS_RECOVERY)] == [True] * 6
