"""The short form of benchmarks/faults.py, without the faults that take a timeout to notice."""

import random

import pytest

from tests.faults.trial import FAULTS, Trial

SLOW = ("half_open_uploads", "half_open_queue", "deafen_a_consumer")


@pytest.mark.needs("redis")
def test_a_campaign_finishes_whole_through_faults(programs):
    faults = [name for name in FAULTS if name not in SLOW] + 3 * ["kill_it_while_storing"]
    trial = Trial(programs, seed=1, workers=2)
    trial.run(random.Random(1).sample(faults, len(faults)), pause=0.3)
    trial.finish(240)
    assert trial.audit.problems() == []
