"""Volunteers compute a Mira-Titan campaign again from its stored CAMB results, and forge one."""

import json
import shutil
from dataclasses import dataclass

import numpy as np

import emuherd
from emuherd.jobs import results
from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.execution import machine
from emuherd_worker.jobs import inputs_of, mass_function
from tests.campaigns import Crowd, Luck, all_done, query

_SPECTRA = ("linear_pk", "linear_pk_cb", "wide_pk_cb")
_CAMB = "task_id IN (SELECT id FROM tasks WHERE job = 'camb')"
_IN_USE = """
    SELECT parameters, digest FROM tasks JOIN results ON results.id = result_id
    JOIN points ON points.id = point_id WHERE job = 'camb' AND state = 'done'
"""


@dataclass(frozen=True)
class Trial:
    emulator: emuherd.Emulator
    forged_point: dict
    stood_alone: bool
    in_use: bool
    #: CAMB runs for each point, before the training and after it.
    runs: tuple[float, float]

    def shift_from(self, honest, points):
        """The largest of any observable, here and at the forged point, in the honest stds."""
        return max(
            np.max(
                np.abs(self.emulator[name](point) - predictor(point))
                / np.maximum(predictor.std(point), 1e-300)
            )
            for name, predictor in honest.items()
            for point in (self.forged_point, *points)
        )


class Replay(Crowd):
    """Under the default rules. Luck lets results stand alone, and draws no random check."""

    able = machine.abilities(1, 4000, 1000, ["camb", "mass_function"])

    def __init__(self, path, finished, tier=1):
        super().__init__(path, Luck(0.6), tier, finished=finished)
        store = Folder(finished).store
        self._stored = {
            frozenset(json.loads(point).items()): store.get(digest)
            for point, digest in query(finished, _IN_USE)
        }
        self._forgery = None

    @staticmethod
    def write_campaign(path, finished):
        path.mkdir(exist_ok=True)
        shutil.copy(finished / "campaign.toml", path)
        return path

    def forge(self, size, after):
        """The first host scales the spectra of one result, after so many that stood alone."""
        forger, honest = self.join(), self.join()
        lone = f"alone AND host_id = {forger} AND {_CAMB}"
        for _ in range(100):
            for host in (forger, honest):
                for each in self.assignments(host):
                    due = host == forger and not self._forgery and each.job.kind == "camb"
                    due = due and self.count("results", lone) >= after and self.is_first(each)
                    self.deliver(host, each, size if due else None)
            self.check()
        assert all_done(self.path)
        point, digest = self._forgery
        stood_alone, before = self._is_used(digest), self._runs()
        hosts = (forger, honest, self.join())
        self.train(lambda: self.finish(*hosts))
        emulator, runs = emuherd.load(self.path), (before, self._runs())
        return Trial(emulator, point, stood_alone, self._is_used(digest), runs)

    def deliver(self, host, assignment, size=None, bias=0):
        job, point = assignment.job, assignment.parameters
        if job.kind == "camb":
            arrays = results.decode(self._stored[frozenset(point.items())], job.outputs)
        else:
            read = results.decode(self.intake.read(assignment.inputs[0]), job.needs[0].outputs)
            arrays = mass_function.run(job.spec, point, inputs_of(job, [read]))
        if size is not None:
            arrays |= {name: (1 + size) * arrays[name] for name in _SPECTRA}
            self._forgery = point, self.folder.store.put(results.encode(arrays))
        with self.folder.ledger.reading() as db:
            packages = pinned_jobs(db)["camb"].packages
        outcome = Outcome(seconds=1, elapsed=4, packages=packages)
        self.intake.deliver(host, assignment.attempt, outcome, results.encode(arrays))

    def _is_used(self, digest):
        return any(digest == each for _, each in query(self.path, _IN_USE))

    def _runs(self):
        return self.count("results", _CAMB) / self.count("tasks", "job = 'camb'")
