"""Locks, on the file systems of clusters that have none."""

import errno
import fcntl
import os
import re

import pytest

from emuherd.errors import EmuherdError
from emuherd.protocol.join_link import Address, JoinLink
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.volunteer import joining
from emuherd_worker.volunteer.home import Home
from tests.campaigns import toy_campaign

LINK = JoinLink(Address("127.0.0.1", 1, encrypted=False), "a" * 32, None)


def fail(monkeypatch, call, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, call, refuse)


def names(path):
    return pytest.raises(EmuherdError, match=f"{re.escape(str(path))}.* can't lock.*local disk")


@pytest.mark.parametrize("number", [524, errno.ENOLCK, errno.ENOSYS])
def test_a_failed_lock_names_its_path_and_is_never_taken_as_held(tmp_path, monkeypatch, number):
    folder, home = Folder(toy_campaign(tmp_path / "campaign")), Home(tmp_path / "home")
    home.path.mkdir()
    with folder.scheduling(), home.lock():
        assert folder.is_scheduled()
        assert home.is_running()
    (home.path / ".lock").touch()  # As a killed worker leaves it.
    (folder.path / ".scheduler.lock").touch()
    assert not folder.is_scheduled()
    assert not home.is_running()

    fail(monkeypatch, "flock", number)
    for action in (
        lambda: Folder(folder.path),
        folder.is_scheduled,
        folder.scheduling().__enter__,
        folder.training_lock().acquire,
    ):
        with names(folder.path):
            action()
    for action in (home.is_running, lambda: home.lock().acquire(timeout=0)):
        with names(home.path):
            action()


def test_a_folder_without_sqlites_locks_is_refused(tmp_path, monkeypatch):
    fail(monkeypatch, "lockf", errno.ENOLCK)
    with names(tmp_path):
        Folder(toy_campaign(tmp_path))


def test_a_home_without_locks_is_refused_before_the_link_is_spent(tmp_path, monkeypatch):
    fail(monkeypatch, "flock", 524)
    with names(tmp_path):
        joining.join(Home(tmp_path), LINK, None, None, None)
