"""An export from a stranger is checked, runs nothing, and leaves no half campaign."""

import json
import lzma
import sys

import numpy as np
import pytest
import toy_jobs
from pydantic import ValidationError

from emuherd.errors import InputError
from emuherd_coordinator.exports import stream
from emuherd_coordinator.exports.contents import ExportHeader
from emuherd_coordinator.exports.exporting import export_campaign
from emuherd_coordinator.exports.restoring import restore_campaign
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import Crowd, count, edit, unwatched

FIRST_LINE = b"emuherd-export 1\n"
JOB = ("jobs", "toy")
LATTICE = {"basis": [[1e-9, 0], [0, 1e-9]], "origin": [0, 0], "dilation": [[0, -2], [1, 0]]}


def exported(path):
    crowd = Crowd(path.with_suffix(".campaign"))
    crowd.finish(crowd.join(trusted=True))
    export_campaign(crowd.folder, path, unwatched, 0.1)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    exported(path := tmp_path_factory.mktemp("export") / "toy")
    return path


def unpacked(export):
    """Returns the first record, and the bytes after it."""
    first, _, rest = lzma.decompress(export.read_bytes().removeprefix(FIRST_LINE)).partition(b"\n")
    return json.loads(first), rest


def packed(contents, rest):
    return FIRST_LINE + lzma.compress(json.dumps(contents).encode() + b"\n" + rest, preset=0)


def refusal(place, content):
    (place / "bad").write_bytes(content)
    with pytest.raises(InputError) as raised:
        restore_campaign(place / "new", place / "bad", unwatched)
    assert not (place / "new").exists()
    return str(raised.value)


def test_a_damaged_or_newer_file_is_refused(export, tmp_path):
    whole = export.read_bytes()
    for place in np.linspace(len(FIRST_LINE), len(whole) - 1, 12).astype(int):
        flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        assert "can't be used" in refusal(tmp_path, flipped)
        assert "can't be used" in refusal(tmp_path, whole[:place])
    assert "newer emuherd" in refusal(tmp_path, whole.replace(b"export 1", b"export 2", 1))


@pytest.mark.parametrize(
    ("keys", "value", "said"),
    [
        (("pickle",), "x", "not a known key"),
        (("precision",), 5, "precision"),
        (("campaign",), "title = 1", "not a campaign file"),
        (("points", 0, "values", "a"), float("nan"), "finite"),
        (("points", 0, "values", "a"), 7.0, "a = 7"),
        (("points", 0, "values"), {"a": 0.5}, "No value for b"),
        (("points", 2, "values"), {"a": 0.31, "b": 0.42}, "hold-out never enters training"),
        (("points", 0, "name"), "H2", "one name"),
        (("points", 0, "tasks"), {"sum": ["done"]}, "don't fit"),
        (("points", 0, "tasks", "toy"), ["done", "done"], "don't fit"),
        (("points", 0, "tasks", "toy"), ["queued"], "too large"),
        (("space", "varied", "a", "range"), [0, 1.001], "parameters.a"),
        (("design", "lattice"), LATTICE, "design doesn't fit"),
        ((*JOB, "needs"), ["sum"], "isn't listed before"),
        ((*JOB, "settings", "sleep"), 9.0, "jobs.toy.sleep"),
        ((*JOB, "packages"), {"os": "1"}, "pins a package"),
        ((*JOB, "description", "realisations"), 10**9, "realisations"),
        (("points", 0, "tier"), -2, "tier"),
    ],
)
def test_a_false_record_is_refused(export, tmp_path, keys, value, said):
    contents, rest = unpacked(export)
    table = contents
    for key in keys[:-1]:
        table = table[key]
    table[keys[-1]] = value
    assert said in refusal(tmp_path, packed(contents, rest))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b'"output":"curve"', b'"output":"other"', "doesn't fit its job"),
        (b'"form":"log"', b'"form":"correlation"', "doesn't fit its job"),
        (b'"like":null', b'"like":"offset"', "doesn't fit its job"),
        (b'"parts":false', b'"parts":true', "doesn't fit its job"),
        (b'"rank":', b'"rank":1000', "rank"),
        (b'e-10,"parts"', b'e+10,"parts"', "NaN or infinity"),
    ],
)
def test_a_false_block_is_refused(export, tmp_path, old, new, said):
    contents, rest = unpacked(export)
    assert old in rest
    assert said in refusal(tmp_path, packed(contents, rest.replace(old, new, 1)))


def test_sizes_are_checked_before_anything_is_unpacked(export, tmp_path):
    contents, rest = unpacked(export)
    assert "more than it lists" in refusal(tmp_path, packed(contents, rest + bytes(10**7)))
    axes = contents["jobs"]["toy"]["description"]["outputs"][0]["axes"]
    axes[0]["nodes"] = list(range(1000))
    axes += [axes[0] | {"name": "y"}, axes[0] | {"name": "z", "nodes": [0, 1]}]
    assert "too large" in refusal(tmp_path, packed(contents, rest))
    axes += [axes[0] | {"name": name} for name in "uvw"]
    assert "MB free" in refusal(tmp_path, packed(contents, rest))
    with stream.reading(export) as reader, pytest.raises(InputError, match="array of over"):
        reader.integers(stream.MAX_VALUES, 2)


def test_results_must_pass_their_kinds_own_checks(export, tmp_path, monkeypatch):
    monkeypatch.setattr(toy_jobs.Toy, "impossibilities", lambda *_: iter(["its mass is negative"]))
    assert "at H1, its mass is negative" in refusal(tmp_path, export.read_bytes())


def test_no_code_that_it_names_is_run(export, tmp_path, programs):
    contents, rest = unpacked(export)
    mark = tmp_path / "ran"
    contents["campaign"] += (
        "loglike = {}\n[likelihood.use.mine]\n"
        f"external = \"lambda a: open('{mark}', 'w').write('')\"\n"
    )
    for point in contents["points"]:
        point["origin"] = "refine"  # A training evaluates the likelihood at these.
    (tmp_path / "bad").write_bytes(packed(contents, rest))
    restore_campaign(tmp_path / "new", tmp_path / "bad", unwatched)
    assert Folder(tmp_path / "new").campaign.settings.likelihood is None
    programs.emuherd("run", tmp_path / "new", "--cores", 1)
    assert not mark.exists()


def test_a_kind_is_only_looked_up_among_those_installed(export, tmp_path):
    contents, rest = unpacked(export)
    contents["jobs"]["toy"]["kind"] = "tabnanny"
    contents["campaign"] = contents["campaign"].replace("[jobs.toy]", '[jobs.toy]\nkind="tabnanny"')
    (tmp_path / "bad").write_bytes(packed(contents, rest))
    said = restore_campaign(tmp_path / "new", tmp_path / "bad", unwatched)
    assert "'tabnanny' isn't installed" in " ".join(said)
    assert "tabnanny" not in sys.modules


@pytest.mark.parametrize(
    ("old", "new"),
    [("a = [0.0, 1.0]", "a = [0.0, 2.0]"), ("[jobs.toy]", "[jobs.toy]\nstated_cost = 2.0")],
)
def test_pieces_of_two_campaigns_are_refused(export, tmp_path, old, new):
    (pieces := tmp_path / "pieces").mkdir()
    (pieces / "first").write_bytes(export.read_bytes())
    crowd = Crowd(tmp_path / "other", tier=0)
    edit(crowd.path, old, new)
    crowd.folder.reread()
    crowd.submit(1)
    crowd.finish(crowd.join(trusted=True))
    export_campaign(crowd.folder, pieces / "second", unwatched)
    with pytest.raises(InputError, match="aren't pieces of one campaign"):
        restore_campaign(tmp_path / "new", pieces, unwatched)
    assert not (tmp_path / "new").exists()


def test_a_kill_at_any_result_leaves_no_campaign_and_a_second_try_works(export, tmp_path):
    new, seen = tmp_path / "new", []

    def watch(*progress):
        with pytest.raises(InputError, match=r"holds no campaign\.toml"):
            Folder(new)
        seen.append(progress)

    (new / ".restoring-killed" / "results").mkdir(parents=True)
    restore_campaign(new, export, watch)
    assert len(seen) == count(new, "results") == 10
    assert {file.name for file in new.iterdir()} <= {
        *("campaign.toml", "results"),
        *("ledger.sqlite", "ledger.sqlite-shm", "ledger.sqlite-wal"),
    }
    with pytest.raises(InputError, match="already holds"):
        restore_campaign(new, export, unwatched)
    with pytest.raises(InputError, match="holds no export"):
        restore_campaign(tmp_path / "other", new, unwatched)


def test_a_header_stops_at_its_first_bad_point():
    """Every error kept would let a few hundred bytes of export fill the memory."""
    with pytest.raises(ValidationError) as refusal:
        ExportHeader.model_validate_json('{"points": [' + "{}, " * 10_000 + "{}]}")
    assert refusal.value.error_count() < 30
