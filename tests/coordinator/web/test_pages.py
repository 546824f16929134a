"""The dashboard's routes, on a toy campaign that has had failures, a dispute and a training."""

import csv
import re
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from emuherd.protocol.join_link import Address
from emuherd.protocol.work import GpuOffer
from emuherd_coordinator.admin import access
from emuherd_coordinator.ledger import tasks
from emuherd_coordinator.ledger.crowd import logins
from emuherd_coordinator.points import submission
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.server.identity import Identity, save_identity
from emuherd_coordinator.server.trainer import Trainer
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.train import up_to_date
from emuherd_coordinator.web.app import create_app
from emuherd_coordinator.web.site import Site
from tests.campaigns import Crowd, edit, gpu_walks, query, toy_campaign, unwatched

MARKUP, FORMULA = "<script>alert(1)</script>", "=HYPERLINK(1)"


def application(path):
    address = Address("localhost", 80, encrypted=False)
    identity = Identity(address=address, dashboard=address)
    save_identity(path, identity)
    return create_app(Site(Folder(path), Trainer(Folder(path)), identity, None))


def logged_in(app, path):
    client = app.test_client()
    assert client.get(access.login_link(Folder(path), time.time())).status_code == 302
    return client


def press(client, path, **fields):
    token = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/admin/").text)[1]
    return client.post(path, data={"csrf_token": token, **fields}, follow_redirects=True).text


def addresses(app, method):
    """Every owner's route, with 1 for a version and 2 for any other number."""
    return [
        re.sub(
            "<[^>]+>",
            "1" if "emulators" in rule.rule else "2",
            rule.rule.replace("<name>", "curve"),
        )
        for rule in app.url_map.iter_rules()
        if method in rule.methods
        and rule.endpoint.split(".")[0] not in ("public", "login", "worker", "static")
    ]


@pytest.fixture
def crowd(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 16, 20))
    honest, cheat = crowd.join(name=MARKUP, team=FORMULA), crowd.join(name="Cheat")
    crowd.work(honest)
    crowd.work(cheat, bias=0.01)
    own = crowd.join(trusted=True)
    crowd.finish(honest, own)
    train_emulator(crowd.folder, unwatched)
    crowd.submit(2)
    for _ in range(8):
        crowd.now += 3600
        crowd.work(own, failure=f"{FORMULA} {MARKUP}")
    return crowd


@pytest.fixture
def app(crowd):
    return application(crowd.path)


@pytest.fixture
def owner(app, crowd):
    return logged_in(app, crowd.path)


def test_every_page_that_is_linked_works_and_keeps_others_text_as_text(owner):
    waiting, seen = ["/", "/admin/design?by=tier", "/admin/explorer?observable=offset"], {}
    while waiting:
        if (path := waiting.pop()) not in seen:
            reply = owner.get(path)
            assert reply.status_code == 200, path
            assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
            seen[path] = reply.text if reply.mimetype == "text/html" else ""
            waiting += [
                each.replace("&amp;", "&")
                for each in re.findall('(?:href|src)="(/[^"#]*)', seen[path])
            ]
    pages = "".join(seen.values())
    assert {path.split("/")[2] for path in seen if path.count("/") > 2} >= {
        "points",
        "hosts",
        "disputes",
        "emulators",
    }
    assert MARKUP not in pages
    assert "&lt;script&gt;alert(1)" in seen["/"] + seen["/admin/design"]
    assert not re.search(r'(href|src)="(https?:)?//| style="|\bnan\b', pages)


def test_an_empty_campaigns_pages_say_what_to_do(tmp_path):
    client = logged_in(application(toy_campaign(tmp_path)), tmp_path)
    for path in (
        "/",
        "/admin/",
        "/admin/design",
        "/admin/hosts",
        "/admin/emulators",
        "/admin/explorer",
    ):
        assert re.search('class="(card )?empty"', client.get(path).text), path


def test_nothing_of_the_owners_opens_without_a_login(app, owner):
    stranger = app.test_client()
    assert {stranger.get(path).status_code for path in addresses(app, "GET")} == {401}
    app.config["WTF_CSRF_ENABLED"] = False
    assert {stranger.post(path).status_code for path in addresses(app, "POST")} == {401}


def test_no_action_works_without_the_pages_token(app, owner):
    assert {owner.post(path).status_code for path in [*addresses(app, "POST"), "/logout"]} == {400}


def test_a_link_works_once_and_logging_out_ends_the_session_itself(app, crowd):
    link, first, second = (
        access.login_link(crowd.folder, time.time()),
        app.test_client(),
        app.test_client(),
    )
    assert (first.get(link).status_code, second.get(link).status_code) == (302, 403)
    assert first.get("/admin/").status_code == 200
    with crowd.folder.ledger.writing() as db:
        logins.end_all(db)
    assert first.get("/admin/").status_code == 401


def test_guessing_at_logins_or_invitations_is_slowed(app):
    client = app.test_client()
    assert [client.get("/login/guess").status_code for _ in range(12)] == [403] * 10 + [429] * 2
    assert client.get("/", headers={"Host": "rebound.example"}).status_code == 400


def test_a_readers_token_reads_the_api_and_nothing_else(app, crowd):
    with crowd.folder.ledger.writing() as db:
        headers = {
            "Authorization": f"Bearer {logins.issue(db, logins.LoginKind.READER, time.time())}"
        }
    client = app.test_client()
    for path in addresses(app, "GET"):
        assert client.get(path, headers=headers).status_code == (
            200 if path.startswith("/api") else 401
        )
    assert client.get("/api/v1/status", headers=headers).json["tasks"]["failed"] == 8


def test_public_routes_hold_no_host_name_address_or_error_text(app):
    for path in ("/", "/api/v1/progress", "/metrics", "/healthz"):
        text = app.test_client().get(path).text
        assert not re.search(r"private-host|localhost|[0-9a-f]{32}|its input", text), path
    families = {
        each.name: each
        for each in text_string_to_metric_families(app.test_client().get("/metrics").text)
    }
    assert (
        sum(s.value for s in families["emuherd_tasks"].samples if s.labels["state"] == "done") == 28
    )


def test_exports_hold_no_formula(owner):
    for name, column in (("hosts", "team"), ("points", "reason")):
        cells = [
            row[column] for row in csv.DictReader(owner.get(f"/admin/{name}.csv").text.splitlines())
        ]
        assert any(each.startswith(f"'{FORMULA}") for each in cells)
        assert not any(each.startswith("=") for each in cells)


def test_the_designs_table_is_taken_by_predict(owner, crowd, programs):
    (table := crowd.path / "points.csv").write_text('model,a,b\n"#b",0.123,0.456\n')
    submission.submit_table(crowd.folder, table, crowd.now)
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE tasks SET reason = ? WHERE reason NOT NULL", ['No; "1, 2"\n# 3\t4'])
    table.write_bytes(owner.get("/admin/points.csv").data)
    points = list(csv.DictReader(table.read_text().splitlines()))
    assert {(row["tier"], row["state"]) for row in points} >= {("0", "done"), ("2", "failed")}
    printed = programs.emuherd("predict", crowd.path, "offset", "--points", table).stdout
    assert {row["model"]: float(row["offset"]) for row in csv.DictReader(printed.splitlines())} == {
        row["model"]: pytest.approx(float(row["a"]) - float(row["b"]) + 5) for row in points
    }


def test_the_versions_table_keeps_the_two_kinds_of_error_apart(tmp_path):
    crowd = Crowd(tmp_path, holdout=False)
    crowd.finish(host := crowd.join(trusted=True))
    first = train_emulator(crowd.folder, unwatched).summary.validation["total"]
    edit(tmp_path, "[holdout]", "[holdout]\nH1 = { a = 0.31, b = 0.42 }")
    crowd.folder.reread()
    crowd.submit(2)
    crowd.finish(host)
    second = train_emulator(crowd.folder, unwatched).summary.validation["total"]
    page = logged_in(application(tmp_path), tmp_path).get("/admin/emulators?observable=total").text
    header, *rows = (
        re.findall("<t[hd][ >].*?(?<=>)(.*?)</t[hd]>", r, re.S)
        for r in page.replace("<br>", "").split("<tr>")[1:]
    )
    columns = dict(zip(header[3:7], zip(*(row[3:7] for row in rows), strict=True), strict=True))
    assert float(columns["Hold-out rms"][0]) == pytest.approx(second.holdout.rms, rel=0.05)
    assert columns["Hold-out rms"][1] == "\N{EN DASH}"
    assert list(map(float, columns["Leave-one-out largest"])) == pytest.approx(
        [second.leave_one_out.max, first.leave_one_out.max], rel=0.05
    )


def test_retraining_with_nothing_new_makes_no_version(owner, crowd, programs):
    assert "Nothing is new since version 1" in press(owner, "/admin/train")
    assert "Nothing is new since version 1" in programs.emuherd("train", crowd.path).stderr
    assert crowd.count("emulators") == 1
    assert train_emulator(crowd.folder, unwatched, adopt=True).number == 2
    edit(crowd.path, "A toy", "Another title")
    assert train_emulator(Folder(crowd.path), unwatched).number == 3


def test_a_trusted_copy_of_the_same_bytes_is_nothing_new(tmp_path):
    crowd = Crowd(tmp_path, alone=True, holdout=False)
    crowd.finish(crowd.join(), crowd.join())
    train_emulator(crowd.folder, unwatched)
    before = query(tmp_path, "SELECT result_id FROM tasks")
    with crowd.folder.ledger.writing() as db:
        tasks.order_spot_checks(db, range(1, 9), crowd.now)
    crowd.work(crowd.join(trusted=True))
    assert query(tmp_path, "SELECT result_id FROM tasks") != before
    assert up_to_date(crowd.folder).number == 1


def test_the_buttons(owner, crowd):
    assert "Failed tasks: 8" in owner.get("/admin/").text
    assert "Queued 8 failed tasks again" in press(owner, "/admin/retry")
    assert "Queued 4 training" in press(owner, "/admin/tiers/3/submit")
    assert "Queued 0 training" in press(owner, "/admin/tiers/3/submit")
    assert "The campaign is paused" in press(owner, "/admin/pause")
    assert "/join#invitation=" in press(owner, "/admin/invite", note="a friend", trusted="on")
    assert query(crowd.path, "SELECT trusted FROM volunteers WHERE note = 'a friend'") == [(1,)]
    assert "Banned host 2" in press(owner, "/admin/hosts/2/ban")
    assert "may work again" in press(owner, "/admin/hosts/2/lift")
    assert "No volunteer&#39;s host" in press(owner, "/admin/hosts/1/ban")


def test_edits_of_the_campaign_file_are_followed_and_bad_ones_shown(owner, crowd):
    press(owner, "/admin/tiers/3/submit")
    edit(crowd.path, "20]", "20, 25]")
    assert "Submit tier 4" in owner.get("/admin/").text
    edit(crowd.path, "a = [0.0, 1.0]", "a = [0.0, 0.99]")
    assert "parameters.a" in press(owner, "/admin/tiers/4/submit")
    assert crowd.count("points", "tier = 4") == 0


@pytest.mark.parametrize(
    "path",
    [
        "/admin/points/999",
        "/admin/hosts/1",
        "/admin/emulators/7",
        "/admin/design?x=zz",
        "/admin/explorer?observable=zz",
        f"/admin/points/{10**30}",
    ],
)
def test_what_does_not_exist_is_not_found(owner, path):
    assert owner.get(path).status_code == 404


def test_the_pages_show_a_hosts_gpus(tmp_path):
    crowd = Crowd(tmp_path, extra=gpu_walks(1))
    gpu = GpuOffer(name="Toy <9000>", megabytes=1000, overhead_megabytes=0)
    host = crowd.join(trusted=True, kinds={"toy": 1, "toy_walk": 1}, gpus=(gpu,))
    for device in ("cpu", "cuda"):  # The inputs, and then the simulations.
        for each in crowd.assignments(host):
            crowd.deliver(host, each, elapsed=0.01, device=device)
    client = logged_in(application(tmp_path), tmp_path)
    with crowd.folder.scheduling():
        assert "with 1 GPU;" in client.get("/admin/").text
    assert ">1 GPU<" in client.get("/admin/hosts").text
    page = client.get(f"/admin/hosts/{host}").text
    assert "Toy &lt;9000&gt;, 1,000 MB" in page
    assert "Speed at toy_walk on a GPU</dt><dd>100.00" in page
    assert ">on a GPU</span>" in page
