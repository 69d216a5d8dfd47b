"""Holds up the workers and the binder once they have placed a gang, so that other changes often land in between."""

import random
import time

from asched.commit.binder import Binder
from asched.commit.worker import Worker
from asched.state.records import Bind

_LONGEST_S = 0.15
"""A little longer than a step of the load."""


def _linger_over(placements):
    if any(len(steps) > 1 and isinstance(steps[0], Bind) for steps in placements):
        time.sleep(random.uniform(0, _LONGEST_S))


def delay_gangs():
    propose, judge = Worker.propose, Binder.judge

    def propose_slowly(self, *arguments):
        proposal = propose(self, *arguments)
        _linger_over(proposal.placements)
        return proposal

    def judge_slowly(self, proposals):
        outcomes = judge(self, proposals)
        _linger_over(steps for outcome in outcomes for steps in outcome.placements)
        return outcomes

    Worker.propose = propose_slowly
    Binder.judge = judge_slowly
