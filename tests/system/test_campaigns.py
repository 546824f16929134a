"""Whole campaigns on real Redis, Celery and worker processes."""

import os
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import redis

import emuherd
from emuherd_coordinator.server.certificates import generated_certificate
from emuherd_worker.volunteer.home import Home
from tests.campaigns import (
    NO_AUTOMATIC_TRAINING,
    NO_CHECKS,
    all_done,
    count,
    query,
    toy_campaign,
    wrong_results_in_use,
)
from tests.programs import free_port, is_alive, wait_until
from tests.reference import MASSIVE

pytestmark = pytest.mark.needs("redis")


def serve_toy(programs, *options, extra="", **campaign):
    folder = toy_campaign(
        programs.folder / "campaign", extra=extra + NO_AUTOMATIC_TRAINING, **campaign
    )
    programs.emuherd("submit", folder)
    return folder, programs.serve(folder, *options)


def trusted_worker(programs, folder, *options, name="own", **how):
    home = programs.join(programs.invite(folder, "--trusted"), name)
    return home, programs.work(home, *options, **how)


def redis_of(server):
    def find():
        children = server.process.children()
        return [child for child in children if is_alive(child) and "redis" in child.name()]

    return wait_until(find)[0]


def stored_results(folder, observable):
    with h5py.File(folder / "results.h5") as file:
        return file[f"observables/{observable}"][:]


@pytest.mark.xdist_group("tier_one")
def test_three_unlike_workers_give_the_results_and_the_emulator_that_run_does(programs, tier_one):
    folder = programs.folder / "campaign"
    programs.emuherd("init", folder)
    programs.serve(folder, "--public", "localhost")
    homes = [programs.join(programs.invite(folder), name) for name in ("large", "old", "small")]
    (homes[2] / "preferences.toml").write_text("memory_mb = 450\nlow_priority = false\n")
    programs.work(homes[0], cores=2)
    # Without fused multiply-add, the C library rounds as an older processor's would.
    programs.work(homes[1], GLIBC_TUNABLES="glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4")
    programs.work(homes[2], cores=2)
    wait_until(lambda: count(folder, "hosts", "id > 1 AND seen_at") == 3)
    programs.emuherd("submit", folder)
    wait_until(lambda: all_done(folder) and (folder / "emulator.h5").exists(), 700, pause=1)

    assert count(folder, "hosts", "id > 1 AND credit > 0 AND NOT strikes") == 3
    served, local = emuherd.load(folder), emuherd.load(tier_one[0])
    assert served.provenance["models"] == local.provenance["models"] == 36
    assert served.keys() == local.keys()
    points = [MASSIVE, *local.space.sample(20, seed=1)]
    for name in local:
        tolerance = 2e-3 if name == "mass_function" else 3e-4
        results = [stored_results(campaign, name) for campaign in (folder, tier_one[0])]
        np.testing.assert_allclose(*results, rtol=tolerance, err_msg=name)
        for point in points:
            np.testing.assert_allclose(
                served[name](point), local[name](point), rtol=tolerance, err_msg=name
            )


def test_two_forgers_are_caught_and_honest_workers_finish(programs):
    folder, _ = serve_toy(programs, tiers=(20,))
    for name in ("mask", "other-mask"):
        programs.work(programs.join(programs.invite(folder), name), TOY_BIAS="0.01")
    wait_until(lambda: count(folder, "hosts", "strikes") == 2)
    for name in ("honest", "other-honest"):
        programs.work(programs.join(programs.invite(folder), name))
    wait_until(lambda: all_done(folder), 120)
    programs.emuherd("train", folder)
    wait_until(lambda: all_done(folder), 120)
    assert wrong_results_in_use(folder) == 0
    assert count(folder, "hosts", "name LIKE '%honest' AND strikes") == 0


def test_a_lone_volunteers_campaign_says_what_it_waits_for(programs):
    folder, _ = serve_toy(programs, extra=NO_CHECKS)
    programs.work(programs.join(programs.invite(folder), "alone"))
    wait_until(lambda: count(folder, "results") == 10)
    assert "wait for a second volunteer" in programs.emuherd("status", folder).stdout


def test_a_result_that_the_outbox_cannot_take_is_sent_at_once(programs):
    folder, _ = serve_toy(programs)
    home = programs.join(programs.invite(folder, "--trusted"), "own")
    (home / "outbox").touch()
    worker = programs.work(home)
    wait_until(lambda: all_done(folder))
    assert "Couldn't keep a result" in worker.output
    assert count(folder, "attempts") == count(folder, "tasks")


def test_work_goes_on_through_the_death_of_redis_the_server_and_the_worker(programs):
    folder, server = serve_toy(programs, "--public", "localhost", tiers=(60,), job="sleep = 0.3")
    home, worker = trusted_worker(programs, folder)
    wait_until(lambda: count(folder, "results") > 2)
    first_redis = redis_of(server)
    first_redis.kill()
    wait_until(lambda: redis_of(server) != first_redis)

    orphan, before = redis_of(server), (folder / "server/server.json").read_text()
    programs.kill(server)
    wait_until(lambda: len(Home(home).outbox) >= 2)
    waiting = [upload.attempt for upload, _ in Home(home).outbox.uploads()]
    jobs = worker.process.children()
    programs.kill(worker)
    wait_until(lambda: not any(map(is_alive, jobs)))

    programs.serve(folder, "--public", "localhost")
    assert (folder / "server/server.json").read_text() == before
    assert not is_alive(orphan)
    programs.work(home)
    wait_until(lambda: all_done(folder), 120)
    delivered = {row[0] for row in query(folder, "SELECT attempt_id FROM results")}
    assert set(waiting) <= delivered
    assert (len(delivered), wrong_results_in_use(folder)) == (124, 0)


def test_a_running_worker_finds_redis_again_and_survives_junk_in_its_queue(programs):
    port = free_port()

    def start_redis():
        started = programs.start(
            "redis-server",
            "--port",
            port,
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--dir",
            programs.folder,
        )
        started.says("Ready to accept")
        return started

    own_redis = start_redis()
    folder, _ = serve_toy(programs, "--redis", f"redis://127.0.0.1:{port}/2", tiers=(6, 12, 18))
    home, worker = trusted_worker(programs, folder)
    wait_until(lambda: all_done(folder))

    programs.kill(own_redis)
    start_redis()
    programs.emuherd("submit", folder)
    wait_until(lambda: all_done(folder), 90)

    queue = Home(home).membership().credentials.queue
    redis.Redis(port=port, db=2).lpush(queue, b"\x80 not JSON", b"{}", b"[1]")
    programs.emuherd("submit", folder)
    wait_until(lambda: all_done(folder), 90)
    assert count(folder, "results") == 40
    assert "Traceback" not in worker.output


def test_a_worker_pauses_resumes_and_leaves(programs):
    folder, _ = serve_toy(programs, job="sleep = 600")
    home, worker = trusted_worker(programs, folder)
    wait_until(lambda: "computing 1 toy" in programs.worker("status", "--home", home).stdout)
    assert [child.nice() for child in worker.process.children()] == [19]
    assert "running from" in programs.worker("run", "--home", home, fails=True).stderr

    programs.worker("pause", "--home", home)
    wait_until(lambda: not worker.process.children())
    wait_until(lambda: not count(folder, "attempts", "state = 'open'"), 30)
    assert "it is paused" in programs.emuherd("status", folder).stdout
    programs.worker("resume", "--home", home)
    wait_until(worker.process.children)

    programs.worker("leave", "--home", home)
    assert worker.process.wait(30) == 0
    assert query(folder, "SELECT state, mishaps FROM hosts WHERE id = 2") == [("left", 0)]
    assert not count(folder, "attempts", "state IN ('open', 'failed')")


def test_a_long_job_is_suspended_by_a_pause_and_keeps_its_work(programs):
    # One point, as two leases may be claimed in either order.
    folder, _ = serve_toy(programs, job="sleep = 4\nstated_cost = 100", tiers=(1,), holdout=False)
    home, worker = trusted_worker(programs, folder)
    (job,) = wait_until(worker.process.children)
    programs.worker("pause", "--home", home)
    wait_until(lambda: job.status() == psutil.STATUS_STOPPED)
    programs.worker("resume", "--home", home)
    assert wait_until(lambda: query(folder, "SELECT attempt_id FROM results"))[0] == (1,)


@pytest.mark.parametrize("ending", ["idle", "time", "signal"])
def test_a_worker_stops_by_itself_and_hands_its_work_back(programs, ending):
    folder, _ = serve_toy(programs, job="sleep = 0" if ending == "idle" else "sleep = 600")
    options = {"idle": ["--stop-when-idle", "4s"], "time": ["--stop-after", "5s"], "signal": []}
    _, worker = trusted_worker(programs, folder, *options[ending])
    wait_until(lambda: count(folder, "leases", "claimed_at"))
    if ending == "signal":
        worker.process.send_signal(signal.SIGTERM)
    assert worker.process.wait(60) == (130 if ending == "signal" else 0)
    assert bool(all_done(folder)) == (ending == "idle")
    assert programs.status(folder)["hosts_online"] == 0
    assert not count(folder, "attempts", "state = 'open'")


def test_the_owners_certificate_and_encrypted_redis_and_open_joining(programs):
    pem, port = generated_certificate(programs.folder, "localhost").chain_file, free_port()
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        pem,
        "--tls-key-file",
        pem,
        "--tls-auth-clients",
        "no",
    ]
    programs.start(
        "redis-server",
        "--port",
        0,
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--requirepass",
        "p@ss",
        *tls,
    ).says("Ready to accept")
    url = f"rediss://:p%40ss@localhost:{port}?ssl_ca_certs={pem}"
    options = [
        "--public",
        "localhost",
        "--certificate",
        pem,
        "--key",
        pem,
        "--redis",
        url,
        "--open",
    ]
    folder, server = serve_toy(programs, *options)
    link = server.output.split("Anybody may join with ")[1].split()[0]
    for name in ("one", "two"):
        # The environment must not lead a worker to another queue.
        programs.work(programs.join(link, name), CELERY_BROKER_URL="memory://")
    wait_until(lambda: all_done(folder))
    assert count(folder, "hosts", "id > 1 AND credit > 0") == 2


def test_a_campaign_moves_from_serve_to_run(programs):
    folder, server = serve_toy(programs, job="sleep = 0.3")
    _, worker = trusted_worker(programs, folder)
    wait_until(lambda: count(folder, "results") > 1)
    assert "already computing" in programs.emuherd("run", folder, fails=True).stderr
    own_redis = redis_of(server)
    server.process.terminate()
    server.process.wait(30)
    assert not is_alive(own_redis)
    programs.emuherd("run", folder)
    assert count(folder, "results") == 20
    assert is_alive(worker.process)


def test_the_slurm_script_joins_once_and_works_until_idle(programs):
    folder, _ = serve_toy(programs)
    (programs.folder / "link").write_text(programs.invite(folder, "--trusted") + "\n")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "EMUHERD_HOMES": str(programs.folder / "homes"),
        "EMUHERD_IDLE": "5s",
        "EMUHERD_KINDS": "toy toy_total",
        "SLURM_ARRAY_TASK_ID": "7",
        "SLURM_CPUS_PER_TASK": "2",
        "SLURM_MEM_PER_CPU": "500",
    }
    script = Path(__file__).parents[2] / "deploy/worker.slurm"
    for _ in range(2):
        programs.run("bash", script, programs.folder / "link", env=environment)
    assert all_done(folder)
    assert query(
        folder, "SELECT name, json_extract(abilities, '$.megabytes') FROM hosts WHERE id > 1"
    ) == [("slurm-7", 891)]  # 85% of 1,000 MiB
