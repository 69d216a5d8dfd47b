import itertools
import random

import pytest
from msgspec.structs import replace

from asched.objects.taints import EFFECTS, Taint, Toleration, first_toleration
from tests.objects.builders import error_of, pod, spec_of


def test_the_first_toleration_is_the_one_that_a_search_finds():
    dice = random.Random(1)
    taints = [Taint(*each) for each in itertools.product("abcz", EFFECTS, ("", "x", "y", "5"))]
    forms = list(itertools.product(("", *"abcdefgh"), ("", *EFFECTS), (None, "", "x")))
    kinds = [Toleration(*form) for form in forms]
    kinds += [Toleration(key, "", bound, None, sign) for key in "abc" for bound in "159" for sign in ("Gt", "Lt")]
    for count in range(60):
        tolerations = tuple(replace(dice.choice(kinds), seconds=position) for position in range(count))
        for taint in taints:
            expected = next((each for each in tolerations if each.tolerates(taint)), None)
            assert first_toleration(taint, tolerations) is expected


def test_many_tolerations_are_read_once_for_any_number_of_taints():
    class Counted(tuple):
        passes = 0

        def __iter__(self):
            Counted.passes += 1
            return super().__iter__()

    tolerations = Counted(Toleration(f"key-{i}", seconds=i) for i in range(256))
    found = [first_toleration(Taint(f"key-{i}", "NoExecute"), tolerations) for i in range(256)]
    assert [each.seconds for each in found] == list(range(256))
    assert Counted.passes == 1


@pytest.mark.parametrize(
    ("operator", "bound", "tolerated"),
    [("Gt", "900", ["950", "1000"]), ("Gt", "950", ["1000"]), ("Lt", "950", ["0"]), ("Gt", "-1", ["0", "950", "1000"])],
)
def test_gt_and_lt_compare_a_taints_value_as_a_number(operator, bound, tolerated):
    [toleration] = spec_of(pod(tolerations=[{"key": "sla", "operator": operator, "value": bound}])).tolerations
    values = ["", "0", "950", "1000", "0990", "9.5", "high", "9" * 19]
    assert [value for value in values if toleration.tolerates(Taint("sla", "NoSchedule", value))] == tolerated


@pytest.mark.parametrize("bound", ["", "high", "0950", "+1", "1.5", "9" * 19])
def test_gt_needs_an_integer(bound):
    assert (
        error_of(pod(tolerations=[{"key": "k", "operator": "Gt", "value": bound}])).field == "spec.tolerations[0].value"
    )
