import itertools
import random

from asched.objects.taints import EFFECTS, Taint, Toleration, first_toleration


def test_the_first_toleration_is_the_one_that_a_search_finds():
    dice = random.Random(1)
    taints = [Taint(*each) for each in itertools.product("abcz", EFFECTS, ("", "x", "y"))]
    forms = list(itertools.product(("", *"abcdefgh"), ("", *EFFECTS), (None, "", "x")))
    for count in range(60):
        tolerations = tuple(Toleration(*dice.choice(forms), seconds=position) for position in range(count))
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
