"""Jobs with a task for each realisation: their graph, their hosts and their table."""

import h5py
import numpy as np
import pytest

from emuherd.errors import InputError
from emuherd.jobs import results
from emuherd.protocol.work import Outcome
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.results import withdraw
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.points.submission import submit_holdout
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.scheduling import matching
from emuherd_coordinator.storage.folder import Folder, create_folder
from emuherd_coordinator.training.checks.suspects import Sources
from tests.campaigns import ABLE, NO_CHECKS, WALKS, Crowd, Luck, edit, query

KINDS = {"toy": 1, "toy_total": 1, "toy_walk": 1, "toy_mean": 1}


def run(crowd, host, end=lambda each: each.realisation + 1):
    """Each walk ends at its own number. Returns what each mean read."""
    read = []
    while assignments := crowd.assignments(host):
        for each in assignments:
            if each.job.kind in ("toy", "toy_total"):
                crowd.deliver(host, each)
                continue
            if each.job.kind == "toy_mean":
                read.append([crowd.intake.read(digest) for digest in each.inputs])
            payload = results.encode(dict.fromkeys(each.job.outputs, end(each)))
            crowd.intake.deliver(host, each.attempt, Outcome(seconds=1, elapsed=1), payload)
    return read


def test_an_analysis_reads_every_realisation_in_order_and_falls_with_any(tmp_path):
    crowd = Crowd(tmp_path, extra=WALKS)
    read = run(crowd, crowd.join(trusted=True, kinds=KINDS))
    assert len(read) == 10
    assert all(each[:3] == [results.encode({"end": n}) for n in (1, 2, 3)] for each in read)

    ((result,), *_) = query(tmp_path, "SELECT result_id FROM tasks WHERE realisation = 1")
    with crowd.folder.ledger.writing() as db:
        settle(db, withdraw(db, result, "a test", crowd.now), crowd.now)
    undone = query(tmp_path, "SELECT job, realisation FROM tasks WHERE state != 'done' ORDER BY 1")
    assert undone == [("mean", 0), ("walk", 1)]
    write_table(crowd.folder, lambda *_: None)
    with h5py.File(tmp_path / "results.h5") as file:
        ends = file["jobs/walk/end"]
        assert list(ends.attrs["axes"]) == ["point", "realisation"]
        np.testing.assert_equal(ends[:2], [[1, np.nan, 3], [1, 2, 3]])
        assert [len(each) for each in file["sha256/walk"][0]] == [64, 0, 64]


def test_progress_is_shown_and_only_a_tasks_own_host_can_report_it(tmp_path):
    crowd = Crowd(tmp_path, extra=WALKS)
    crowd.work(crowd.join(trusted=True))
    host, other = crowd.join(kinds=KINDS), crowd.join()
    leases = crowd.claim(host)
    attempt = leases[0].assignments[1].attempt
    crowd.scheduler.record_heartbeat(host, ABLE, {each.id for each in leases}, {attempt: 0.4})
    crowd.scheduler.record_heartbeat(other, ABLE, (), {attempt: 0.9})
    (shown,) = crowd.status().simulations
    assert (shown.job, shown.realisation, shown.host, shown.fraction_done) == ("walk", 2, host, 0.4)


def test_a_stopped_host_keeps_only_a_long_simulation_that_it_has_begun(tmp_path):
    crowd = Crowd(tmp_path, extra=WALKS)
    crowd.work(crowd.join(trusted=True))
    host = crowd.join(kinds=KINDS)
    begun, spare = crowd.claim(host)
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE leases SET seconds = 300, deadline = deadline + 3000")
    stopped = ABLE.model_copy(update={"cores": 0, "stopping": True})
    crowd.scheduler.record_heartbeat(
        host, stopped, {begun.id, spare.id}, {begun.assignments[0].attempt: 0.5}
    )
    crowd.wait(100)
    assert query(tmp_path, "SELECT id FROM leases WHERE state != 'closed'") == [(begun.id,)]
    assert crowd.count("hosts", "mishaps") == 0


def forged_walks(tmp_path):
    """Volunteers who agree on everything, and have put 9 for the second walk."""
    crowd = Crowd(tmp_path, Luck(0.999), extra=WALKS.replace("= 3", "= 5") + NO_CHECKS)
    volunteers = [crowd.join(kinds=KINDS | {"toy_mean": 0}) for _ in range(2)]
    for _ in range(4):
        for host in volunteers:
            run(crowd, host, lambda each: 9 if each.realisation == 1 else each.realisation + 1)
    edit(tmp_path, "spot_checks = 0", "spot_checks = 0.05")
    crowd.folder.reread()
    submit_holdout(crowd.folder, crowd.now)
    return crowd


def test_screening_suspects_every_input_and_the_runs_furthest_from_the_rest(tmp_path):
    crowd = forged_walks(tmp_path)
    suspects = Sources(crowd.folder, take_snapshot(crowd.folder), ()).unverified("mean", "H1")
    tasks = {row[0]: row[1:] for row in query(tmp_path, "SELECT id, job, realisation FROM tasks")}
    assert sorted(map(tasks.get, suspects)) == [("toy", 0), ("walk", 0), ("walk", 1)]


def test_the_inputs_of_a_task_that_fails_on_a_trusted_host_are_checked(tmp_path):
    crowd = forged_walks(tmp_path)
    host = crowd.join(trusted=True, kinds=KINDS)
    crowd.deliver(host, crowd.assignments(host)[0], failure="its mean holds NaN")
    wanting = query(tmp_path, "SELECT job, count(*) FROM tasks WHERE spot_check GROUP BY 1")
    assert wanting == [("toy", 1), ("walk", 5)]


@pytest.fixture
def template(tmp_path):
    create_folder(tmp_path, template_text("mira-titan-pm"))
    return tmp_path


def test_the_papers_size_goes_only_where_it_fits_and_takes_the_spare_cores(template):
    for change in [
        ("= 192", "= 512"),
        ("= 384", "= 1024"),
        ("= 487.5", "= 1300"),
        ("= 8 #", "= 16 #"),
    ]:
        edit(template, *change)
    folder = Folder(template)
    submit_holdout(folder, 0)
    with folder.ledger.reading() as db:
        jobs = pinned_jobs(db)
    assert jobs["analysis"].job.outputs["nonlinear_pk"].axes[0].nodes[-1] == 0.25

    def host(**more):
        roomy = {"cores": 8, "megabytes": 17_000, "disk_megabytes": 20_000, "kinds": {"pm": 1}}
        return ABLE.model_copy(update=roomy | more)

    pm = jobs["pm"]
    assert "of memory" in matching.refusal(pm, host(megabytes=8000))
    assert "checkpoints need" in matching.refusal(pm, host(disk_megabytes=1000))
    assert "0.05 hours" in matching.refusal(pm, host(longest_job_hours=0.05))
    assert matching.refusal(pm, host()) is None
    assert (matching.slots([pm], host()), host().threads_for(pm.job, 1)) == (2, 4)
    assert [host(cores=7).threads_for(pm.job, slot) for slot in (0, 1)] == [4, 3]
    assert host(disk_megabytes=7000).threads_for(pm.job, 0) == 8


@pytest.mark.parametrize(
    ("change", "last"),
    [(("mesh = 384", "mesh = 192"), 0.0884), (("steps = 30", "steps = 23"), 0.125)],
)
def test_coarser_runs_end_the_spectrum_sooner(template, change, last):
    edit(template, *change)
    campaign = Folder(template).campaign
    assert campaign.targets["nonlinear_pk"].observable.axes[0].nodes[-1] == last
    assert f"end at k = {last} " in campaign.remarks[-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mesh = 384", "mesh = 400", "multiple of particles"),
        ("realisations = 8", "realisations = 3", "even number"),
        ("box = 487.5", "box = 200", "lacks the long waves"),
        ("steps = 30", "steps = 10", "16 outputs"),
        ('kind = "nonlinear"', 'kind = "nonlinear"\nkmax = 1.0', "good up to k = 0.25"),
        ('["camb", "pm"]', '["pm"]', "reads linear_pk"),
        ("[observables]", "[observables]\npm_pk_cb = {}", "one realisation"),
        ("z = [0.0, 2.02]", "z = [0.0, 9.0]", "from 0 to 4"),
        ("steps = 30", "steps = 30\nmemory_limit = 50", "needs 810 MB"),
    ],
)
def test_settings_that_would_mislead_are_refused(template, old, new, message):
    edit(template, old, new)
    with pytest.raises(InputError, match=message):
        Folder(template)
