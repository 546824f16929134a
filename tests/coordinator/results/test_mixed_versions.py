"""A volunteer isn't struck for what a version that the owner accepted does."""

import pytest

from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger import jobs
from tests.campaigns import NO_CHECKS, Crowd, toy_payload


@pytest.mark.parametrize(
    ("version", "tolerances", "strikes"), [("new", 2, 0), ("new", 4, 1), ("old", 2, 1)]
)
def test_only_a_small_difference_between_versions_is_excused(
    tmp_path, version, tolerances, strikes
):
    crowd = Crowd(tmp_path, tiers=(1,), holdout=False, alone=True, extra=NO_CHECKS)
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE jobs SET definition = json_set(definition, '$.packages.camb', 'old')")
        jobs.accept_versions(db, "toy", {"camb": "new"})
        tolerance = jobs.pinned_jobs(db)["toy"].job.outputs["curve"].tolerance

    def compute(camb, bias, *, trusted):
        host = crowd.join(trusted=trusted, packages={"camb": camb})
        [assignment] = crowd.assignments(host)
        outcome = Outcome(seconds=1, elapsed=1, packages={"camb": camb})
        crowd.intake.deliver(host, assignment.attempt, outcome, toy_payload(assignment, None, bias))
        return host

    volunteer = compute(version, tolerances * tolerance, trusted=False)
    compute("old", 0, trusted=True)
    assert crowd.count("results", f"host_id = {volunteer} AND standing = 'withdrawn'") == 1
    assert crowd.host(volunteer).strikes == strikes
