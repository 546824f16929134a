"""`emuherd backup` copies a campaign at work, and names each damaged file."""

from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.insight.status import campaign_status
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import Crowd, query
from tests.stored import unpack


def test_backup_names_each_damaged_file_and_copies_the_rest(tmp_path, programs):
    path = unpack("0.4.0", "toy", tmp_path)
    (path / "analysis.yaml").write_text("likelihood: {one: null}\n")
    assert back_up(Folder(path), tmp_path / "whole") == []
    assert (tmp_path / "whole" / "analysis.yaml").read_text() == "likelihood: {one: null}\n"
    missing, *changed = sorted((path / "results").iterdir())[:2]
    changed += [path / "emulator.h5", path / "emulators" / "v0001" / "emulator.h5"]
    missing.unlink()
    for file in changed:
        file.write_bytes(file.read_bytes()[:-8])
    said = programs.emuherd("backup", path, tmp_path / "copy", fails=True).stderr
    named = {line.split(": ")[1] for line in said.splitlines() if line.startswith("Damaged")}
    assert named == set(map(str, [missing, *changed]))
    assert len(list((tmp_path / "copy" / "results").iterdir())) == 15
    assert "server's keys" not in said
    assert "damaged or missing: 2" in campaign_status(Folder(path), 0).damaged[0]
    for file in (missing, changed[0]):
        file.write_bytes((tmp_path / "whole" / "results" / file.name).read_bytes())
    assert not campaign_status(Folder(path), 0).damaged


def test_backup_finds_a_damaged_index_in_the_ledger(tmp_path):
    path = unpack("0.4.0", "toy", tmp_path)
    Folder(path).ledger.close()
    ((page,),) = query(path, "SELECT rootpage FROM sqlite_master WHERE name = 'attempts_by_lease'")
    with (path / "ledger.sqlite").open("r+b") as file:
        file.seek(4096 * page - 12)
        file.write(b"rot")
    assert [each.name for each in back_up(Folder(path), tmp_path / "copy")] == ["ledger.sqlite"]


def test_a_backup_taken_mid_work_is_a_whole_campaign(tmp_path, programs):
    crowd = Crowd(tmp_path / "campaign")
    host = crowd.join(trusted=True)
    done, *_ = crowd.assignments(host)
    crowd.deliver(host, done)
    back_up(crowd.folder, tmp_path / "copy")
    programs.emuherd("run", tmp_path / "copy")
    assert query(tmp_path / "copy", "SELECT host_id, count(*) FROM results GROUP BY 1") == [
        (1, 19),
        (host, 1),
    ]
