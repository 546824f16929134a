"""Maps as results: from volunteers, in the folder, on the dashboard, and in a campaign of skies."""

import time
from hashlib import sha256

import h5py
import healpy
import numpy as np
import pytest
import toy_jobs
from astropy.io import fits
from playwright.sync_api import expect

import emuherd
from emuherd.errors import InputError
from emuherd.jobs import results
from emuherd.jobs.maps import with_checksums
from emuherd.protocol.messages import API
from emuherd.protocol.uploads import Upload
from emuherd.protocol.work import Outcome
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.points import submission
from emuherd_coordinator.results.maps import drop_unused_maps
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.volunteer.client import RefusedError
from tests.campaigns import NO_AUTOMATIC_TRAINING, Crowd, all_done, edit, query, toy_campaign
from tests.dashboards import browser_page
from tests.hosts import HandHost
from tests.programs import wait_until

TOY_SKY = f'[jobs.sky]\nkind = "toy_sky"\nrealisations = 1\n{NO_AUTOMATIC_TRAINING}'


def toy_skies(programs, points):
    path = programs.folder / "campaign"
    return toy_campaign(path, (points, 4000), extra=TOY_SKY, holdout=False, alone=True)


@pytest.mark.needs("redis", "browser")
def test_a_volunteers_map_reaches_the_folder_the_dashboard_and_a_backup(programs):
    folder = toy_skies(programs, 1)
    submission.submit_tier(Folder(folder), 1, time.time())
    server = programs.serve(folder)
    home = programs.join(programs.invite(folder, "--trusted"), "own")
    programs.work(home)
    wait_until(lambda: all_done(folder))
    wait_until(lambda: not list(home.rglob("*.npy")))
    (file,) = folder.glob("maps/*.npy")
    ((a,),) = query(folder, "SELECT json_extract(parameters, '$.a') FROM points")
    expected = toy_jobs.run_sky(None, {"a": a}, {}, None)["glow"].astype("f4")
    np.testing.assert_allclose(np.load(file), expected, rtol=1e-6)

    with browser_page() as page:
        page.goto(server.login_link)
        page.goto(f"{server.url}/admin/points/1")
        picture = page.get_by_role("img", name="A map of the whole sky: A glow")
        picture.scroll_into_view_if_needed()
        expect(picture).to_have_js_property("naturalWidth", 1200, timeout=30_000)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download it").click()
        assert download.value.path().read_bytes() == file.read_bytes()

    assert back_up(Folder(folder), programs.folder / "copy") == []
    assert (programs.folder / "copy/maps" / file.name).read_bytes() == file.read_bytes()
    np.save(file, expected + 1)
    assert back_up(Folder(folder), programs.folder / "later") == [file.relative_to(folder)]


@pytest.mark.needs("redis")
def test_a_map_goes_on_where_it_was_cut_off_and_only_the_results_own_is_kept(programs, tmp_path):
    folder = toy_skies(programs, 1)
    submission.submit_tier(Folder(folder), 1, time.time())
    host = HandHost(programs.serve(folder), programs.invite(folder, "--trusted"), "own")
    host.beat(kinds={"toy_sky": 1})
    ((lease,),) = wait_until(lambda: query(folder, "SELECT id FROM leases WHERE state = 'offered'"))
    (assignment,) = host.client.claim(lease).assignments
    honest, file = toy_jobs.run_sky(None, assignment.parameters, {}, None), tmp_path / "glow.npy"
    address = f"{API}/leases/{lease}/attempts/{assignment.attempt}/maps"

    def deliver(arrays, change=lambda content: content, files=(file,)):
        arrays = dict(with_checksums(arrays, assignment.job.outputs, tmp_path))
        file.write_bytes(content := change(file.read_bytes()))
        if change(b"") == b"!":  # A forger names the checksum of what it sends.
            arrays["glow"] = np.frombuffer(sha256(content).digest(), ">u2")[None]
        payload = results.encode(arrays)
        upload = Upload.of(lease, assignment.attempt, Outcome(seconds=1, elapsed=1), payload)
        host.client.deliver(upload, payload, files)

    def forged(content):
        """The same pixels under a header that would have NumPy unpickle them."""
        return content.replace(b"'<f4'", b"'|O' ") or b"!"

    def with_nan(content):
        return content[:-4] + np.float32("nan").tobytes() if content else b"!"

    for message, arrays, how in [
        ("glow is missing", honest, {"files": ()}),
        ("match its checksum", honest, {"change": lambda content: content[:-1] + b"x"}),
        ("match its checksum", honest, {"change": forged}),
        ("holds NaN", honest, {"change": with_nan}),
        ("not that of its map", honest | {"brightest": 9}, {}),
    ]:
        with pytest.raises(RefusedError, match=message):
            deliver(arrays, **how)
        assert not [path for path in folder.glob("maps/**/*") if path.is_file()]
    size = file.stat().st_size
    for ending, body, status in [
        ("other?offset=0", b"1", 404),
        ("..%2Fglow?offset=0", b"1", 404),
        ("glow?offset=-1", b"1", 422),
        (f"glow?offset={size - 1}", b"12", 413),
    ]:
        assert host.request("PUT", f"{address}/{ending}", body).status == status

    start = file.read_bytes()[:1000]
    for offset in (0, 0, 5000):  # A piece that comes twice, or too early, changes nothing.
        reply = host.request("PUT", f"{address}/glow?offset={offset}", start)
        assert reply.json() == {"received": 1000}
    deliver(honest)
    deliver(honest)
    (kept,) = (path for path in folder.glob("maps/**/*") if path.is_file())
    assert kept.read_bytes() == file.read_bytes()

    unused = [kept.with_name(f"{'0' * 64}-glow.npy"), kept.parent / ".incoming/77-glow"]
    for path in unused:
        path.touch()
    drop_unused_maps(Folder(folder), time.time())
    assert all(path.exists() for path in unused)
    drop_unused_maps(Folder(folder), time.time() + 4000)
    assert [path.exists() for path in (kept, *unused)] == [True, False, False]


def test_replicas_with_the_same_statistics_and_other_maps_are_disputed(tmp_path):
    crowd = Crowd(tmp_path / "campaign", tiers=(1,), extra=TOY_SKY, holdout=False, alone=True)
    for trusted, change in ((False, np.flip), (True, np.array)):
        host = crowd.join(trusted, kinds={"toy_sky": 1})
        (assignment,) = crowd.assignments(host)
        arrays = toy_jobs.run_sky(None, assignment.parameters, {}, None)
        arrays["glow"] = change(arrays["glow"])
        payload = results.encode(with_checksums(arrays, assignment.job.outputs, tmp_path))
        crowd.folder.store.maps.receive_files(assignment.attempt, tmp_path)
        crowd.intake.deliver(host, assignment.attempt, Outcome(seconds=1, elapsed=1), payload)
    assert query(crowd.folder.path, "SELECT output FROM disputes") == [("glow",)]
    standings = query(crowd.folder.path, "SELECT standing FROM results ORDER BY id")
    assert standings == [("withdrawn",), ("accepted",)]


def test_maps_beyond_the_disk_budget_are_refused_when_they_are_submitted(programs):
    folder = toy_skies(programs, 10)
    submission.submit_tier(Folder(folder), 1, time.time())
    with pytest.raises(InputError, match=r"would take 25\.2 GB, over the budget of 20"):
        submission.submit_tier(Folder(folder), 2, time.time())
    assert query(folder, "SELECT count(*) FROM points") == [(10,)]
    edit(folder, "[training]", "[storage]\nmaps_gb = 0\n[training]")
    assert not submission.submit_holdout(Folder(folder), time.time()).holdout


def test_the_template_emulates_its_skies_and_its_export_trains_without_their_maps(programs):
    folder = programs.folder / "skies"
    programs.emuherd("init", folder, "--template", "sky")
    edit(folder, "nside = 64", "nside = 32")
    edit(folder, "sources = [1.0]", "sources = [0.5]")
    edit(folder, "realisations = 2", "shared_phases = true")
    edit(folder, "[16, 48]\nholdout = 4", "[8]")
    programs.emuherd("run", folder, timeout=300)
    spectrum = emuherd.load(folder)["kappa_cl"]
    low, high = (spectrum({"omega_m": 0.14, "sigma8": sigma8}) for sigma8 in (0.7, 0.9))
    np.testing.assert_allclose(high / low, (0.9 / 0.7) ** 2.05, rtol=0.06)
    with h5py.File(folder / "results.h5") as file:
        kappa = np.load(folder / file["jobs/sky/kappa_map"].asstr()[3, 0])
        stored = file["jobs/sky/sky_kappa_cl"][3, 0]
    assert healpy.anafast(kappa)[24:35].mean() == pytest.approx(stored[0], rel=0.15)

    programs.emuherd("export", folder, export := programs.folder / "skies.export", "--exact")
    programs.emuherd("init", again := programs.folder / "again", "--from", export)
    programs.emuherd("run", again)
    point = {"omega_m": 0.12, "sigma8": 0.8}
    np.testing.assert_allclose(emuherd.load(again)["kappa_cl"](point), spectrum(point), rtol=0.01)
    assert back_up(Folder(again), programs.folder / "copy") == []


def test_the_command_says_its_cost_and_writes_what_healpy_reads(programs):
    folder, table = programs.folder / "sky", programs.folder / "nz.csv"
    table.write_text("My survey\n\nZ;near;far\n0,2;1;0\n0,6;1;1\n1,0;0;1\n")
    cosmo = ["omega_m=0.14", "omega_b=0.022", "sigma8=0.8", "h=0.7", "ns=0.96"]
    command = ["sky", folder, *cosmo, "--nside", 16, "--sources", table, "--seed", 7, "--shells"]
    done = programs.emuherd(*command)
    assert "Sources of the column far, at a mean z of 0.689" in done.stderr
    assert "GB of memory" in done.stderr
    assert done.stdout.split() == [str(folder / f"{n}.fits") for n in ("kappa", "shear", "ksz")]
    kappa, header = healpy.read_map(folder / "kappa.fits", None, h=True)
    assert kappa.shape == (2, 3072)
    assert dict(header).items() >= {"SIGMA8": 0.8, "W0": -1, "SEED": 7, "NSIDE": 16}.items()
    assert healpy.read_map(folder / "shear.fits", None).shape == (4, 3072)
    assert fits.getheader(folder / "ksz.fits", 1)["TUNIT1"] == "uK"
    assert len(list(folder.glob("shells/*.fits"))) > 10
    pictures = {f"{name}.png" for name in ("kappa_1", "kappa_2", "shear_1", "shear_2", "ksz")}
    assert {file.name for file in folder.iterdir()} == pictures | {
        "kappa.fits",
        "shear.fits",
        "ksz.fits",
        "shells",
    }


def test_a_plan_with_galaxies_says_which_waves_their_box_lacks_and_writes_nothing(programs):
    cosmo = ["omega_m=0.1335", "omega_b=0.02258", "sigma8=0.8", "h=0.71", "ns=0.963"]
    options = ["--nside", 128, "--sources", 1, "--galaxies", 0.5, "--plan"]
    said = programs.emuherd("sky", programs.folder / "sky", *cosmo, *options).stderr
    assert "in a box of 423 Mpc" in said
    assert "20% low in waves over 85 Mpc" in said
    assert not (programs.folder / "sky").exists()
