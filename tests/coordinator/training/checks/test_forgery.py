import pytest

import emuherd
from emuherd_coordinator.storage.folder import Folder
from tests.forgery import Replay


@pytest.mark.xdist_group("tier_one")
@pytest.mark.parametrize("size", [9e-4, 0.01])
def test_one_forgery_in_a_default_first_tier_moves_no_prediction(tmp_path, tier_one, size):
    finished = tier_one[0]
    trial = Replay(tmp_path, finished).forge(size, after=3)
    assert trial.stood_alone
    assert not trial.in_use
    assert trial.shift_from(emuherd.load(finished), Folder(finished).campaign.holdout.values()) < 1
