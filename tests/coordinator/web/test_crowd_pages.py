"""The pages about hosts, volunteers and credit, with a few hosts and with 10,000."""

import html
import re
import tracemalloc
from contextlib import nullcontext

import pytest
from prometheus_client.parser import text_string_to_metric_families

from emuherd.errors import InputError
from emuherd_coordinator.admin import access
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import ABLE, NO_CHECKS, Crowd, edit, query
from tests.coordinator.web.test_pages import MARKUP, application, logged_in, press

#: Volunteer n has host n, with credit n. No two hosts offer just the same.
MANY_HOSTS = """
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i <= :count)
INSERT INTO volunteers (id, name, team) SELECT i, 'Émile ' || i, 'Team ' || (i % 30) FROM n;
INSERT INTO hosts (id, volunteer_id, name, abilities, seen_at, credit, recent_credit)
    SELECT id, id, 'host-' || id, json_set(:abilities, '$.disk_megabytes', 1000 + id),
        :now + 3600, id, id FROM volunteers WHERE id > 1
"""


def add_hosts(crowd, count, **abilities):
    offered = ABLE.model_copy(update=abilities).model_dump_json()
    with crowd.folder.ledger.writing() as db:
        for statement in MANY_HOSTS.split(";"):
            db.execute(statement, {"count": count, "now": crowd.now, "abilities": offered})


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def following(client, path, section):
    """That section of a page, and of each page that its link "Next" leads to."""
    while path:
        text = client.get(path).text.split(f'id="{section}"')[1].split("</section>")[0]
        yield text
        link = re.search(r'<a href="([^"#]+)[^"]*">Next', text)
        path = link and html.unescape(link[1])


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    (family,) = (each for each in families if each.name == name)
    return sum(each.value for each in family.samples if labels.items() <= each.labels.items())


@pytest.fixture
def crowd(tmp_path):
    return Crowd(tmp_path, extra=NO_CHECKS)


@pytest.fixture
def owner(crowd):
    return logged_in(application(crowd.path), crowd.path)


@pytest.mark.parametrize("scheduled", [True, False])
def test_all_pages_count_the_same_hosts_online(crowd, owner, scheduled):
    joined = [crowd.join() for _ in range(5)]
    with crowd.folder.ledger.writing() as db:
        for host, change in zip(
            joined, [{}, {}, {}, {"cores": 0}, {"stopping": True}], strict=True
        ):
            hosts.note_contact(db, host, ABLE.model_copy(update=change), crowd.now + 3600)
        db.execute("UPDATE hosts SET resting_until = ? WHERE id = 2", [crowd.now + 3600])
    online = 2 if scheduled else 0
    with crowd.folder.scheduling() if scheduled else nullcontext():
        overview, listed = (words(owner.get(path).text) for path in ("/admin/", "/admin/hosts"))
        assert f"Hosts online {online} " in overview
        assert f"Computers online {online} " in words(owner.get("/").text)
        assert metric(owner, "emuherd_hosts", standing="online") == online
        assert [row["standing"] for row in owner.get("/api/v1/hosts").json].count(
            "online"
        ) == online
    assert ("2 online 1 resting 1 paused 1 offline" if scheduled else "5 offline") in listed
    assert ("and 1 resting and 1 paused" in overview) == scheduled


def test_all_pages_give_the_same_credit_with_a_banned_host(crowd, owner):
    add_hosts(crowd, 3)
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE hosts SET volunteer_id = 3 WHERE id = 4")
    for host in "24":
        access.ban(crowd.folder, host, crowd.now)
    progress = owner.get("/api/v1/progress").json
    assert progress["credit"] == metric(owner, "emuherd_credit_seconds") == 2 + 3 + 4
    assert "or 9 credit" in words(owner.get("/").text)
    assert "9 credit in all" in owner.get("/admin/hosts").text
    assert "7 credit in all" in owner.get("/admin/invitations/3").text
    boards = {
        board: [(line["name"], line["credit"]) for line in lines]
        for board, lines in progress["leaders"].items()
    }
    assert boards == {
        "volunteers": [("Émile 3", 7)],
        "teams": [("Team 3", 7)],
        "hosts": [("Émile 3 (#3)", 3)],
    }


def test_the_overview_says_that_no_work_is_done_only_when_none_is(tmp_path):
    crowd = Crowd(tmp_path, extra="[replication]\nquorum = 1\nspot_checks = 0")
    owner = logged_in(application(tmp_path), tmp_path)

    def time_left():
        with crowd.folder.scheduling():
            return re.search("Time left (.*) Hosts online", words(owner.get("/admin/").text))[1]

    assert time_left() == "unknown no work is getting done"
    host = crowd.join(kinds={"toy": 1})
    held = crowd.assignments(host)
    assert time_left() == "unknown work has begun; too early to tell"
    for assignment in held:  # What is built on these is a job that it can't run.
        crowd.deliver(host, assignment)
    assert time_left() == "unknown some tasks wait; see below"
    with crowd.folder.ledger.writing() as db:
        db.execute("UPDATE tasks SET done_at = done_at - 600")
    assert time_left() == "unknown no work is getting done"


def test_every_volunteer_invitation_and_host_can_be_reached_and_found(crowd, owner):
    add_hosts(crowd, 120)
    everybody = [str(number) for number in range(121, 1, -1)]
    for path, section in [
        ("/credit/volunteers", "board"),
        ("/credit/hosts?find=mile", "board"),
        ("/admin/hosts", "invited"),
        ("/admin/hosts?sort=credit", "hosts"),
    ]:
        pages = list(following(owner, path, section))
        assert (len(pages), re.findall(r"Émile (\d+)", "".join(pages))) == (3, everybody), path
    assert "Lately 65 Émile 57 57 " in words(owner.get("/credit/volunteers?find=éMILE 57").text)
    (found,) = following(owner, "/admin/hosts?find=57", "invited")
    assert re.findall(r"Émile (\d+)", found) == ["57"]
    for path in (f"/credit/teams?start={10**30}", f"/admin/hosts?invited={10**30}&find=%25%00"):
        assert owner.get(path).status_code == 200
    assert MARKUP not in owner.get("/credit/teams", query_string={"find": f'">{MARKUP}'}).text


def test_a_volunteer_without_credit_finds_that_and_is_no_leader(crowd, owner):
    crowd.join()
    assert "Volunteer 2 0 0" in words(owner.get("/credit/volunteers?find=volunteer 2").text)
    assert "Volunteer 2" not in owner.get("/").text + owner.get("/credit/volunteers").text


def test_a_volunteer_or_the_owner_corrects_a_name(crowd, owner):
    def names():
        return query(crowd.path, "SELECT name, team FROM volunteers WHERE id = 2")[0]

    host = crowd.join(name="Aad", team="Bleu")
    crowd.join(sibling=host)
    assert names() == ("Aad", "Bleu")
    crowd.join(sibling=host, name="Ada")
    assert names() == ("Ada", "Bleu")
    assert MARKUP not in press(owner, "/admin/invitations/2/rename", name=MARKUP, team=" Blue ")
    assert names() == (MARKUP, "Blue")
    assert "Nothing was changed" in press(owner, "/admin/invitations/2/rename", name="A\u202eB")
    assert "no invitation 1" in press(owner, "/admin/invitations/1/rename", name="Me")
    assert "Volunteer 2" in press(owner, "/admin/invitations/2/rename", name="")
    assert names() == (None, "Blue")


def test_the_join_page_says_where_the_software_is(crowd, owner):
    assert "Ask the campaign's owner for a copy of emuherd" in owner.get("/join").text
    edit(crowd.path, "title =", 'software = "git+https://git.example/emuherd@v1"\ntitle =')
    for path in ("/join", "/"):
        assert ">pip install git+https://git.example/emuherd@v1<" in owner.get(path).text
    edit(crowd.path, "@v1", "; rm x")
    with pytest.raises(InputError, match="in 'software', give an address"):
        Folder(crowd.path)


def test_an_able_host_in_a_large_crowd_that_cannot_work_is_not_overlooked(crowd):
    add_hosts(crowd, 300, megabytes=100)
    assert "; at least 200 connected can't, as it offers 100 MB" in crowd.status().waiting[0]
    assert crowd.assignments(crowd.join())
    assert crowd.status().waiting == ()


@pytest.mark.parametrize("megabytes", [4000, 100], ids=["able", "unable"])
def test_pages_stay_small_and_load_few_of_10000_hosts(crowd, megabytes):
    """Reading every host takes over 10 MB."""
    add_hosts(crowd, 10_000, megabytes=megabytes)
    paths = ["/admin/", "/admin/hosts", "/admin/hosts/5000", "/", "/credit/hosts", "/metrics"]
    for path in paths:
        client = logged_in(application(crowd.path), crowd.path)  # With nothing cached.
        with crowd.folder.scheduling():
            tracemalloc.start()
            try:
                reply = client.get(path)
                _, peak = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
        assert (reply.status_code, len(reply.data) < 100_000, peak < 4e6) == (200, True, True), path
