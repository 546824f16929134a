"""A server trains by itself, and again after a training that was killed or lacked results."""

import pytest

import emuherd
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.server import trainer
from tests.campaigns import Crowd, query, unwatched
from tests.programs import wait_until


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 24))
    crowd.finish(crowd.join(trusted=True))
    return crowd


def test_a_servers_training_that_is_killed_is_tried_again(crowd, monkeypatch, caplog):
    monkeypatch.setattr(trainer, "_FIRST_PAUSE", 0.1)
    (own := trainer.Trainer(crowd.folder)).follow()
    assert own.is_busy()
    own._process.kill()
    wait_until(lambda: own.follow() or (crowd.count("emulators") and not own.is_busy()))
    assert crowd.count("emulators") == 1
    assert "A training was killed" in caplog.text


def test_a_training_that_finds_damage_says_so_and_is_repeated_once_it_is_mended(crowd):
    train_emulator(crowd.folder, unwatched)
    (own := trainer.Trainer(crowd.folder)).follow()
    [(digest,)] = query(crowd.path, "SELECT digest FROM results ORDER BY id DESC LIMIT 1")
    crowd.folder.store.path(digest).write_bytes(b"")
    [note] = train_emulator(crowd.folder, unwatched).summary.notes
    assert "1 point to be computed again, after a damaged" in note
    crowd.finish(crowd.join(trusted=True))
    own.follow()
    wait_until(lambda: not own.is_busy())
    assert emuherd.load(crowd.path).provenance["notes"] == []
