import csv

import pytest
import tomlkit

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.admin import steering
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.points import submission
from emuherd_coordinator.points.submission import Submitted, submit_table, submit_tier
from emuherd_coordinator.storage.folder import Folder, create_folder
from tests.campaigns import Crowd, count, edit, query, toy_campaign


def table(path, text):
    (path / "table.csv").write_text(text)
    return path / "table.csv"


def test_the_templates_tiers_hold_36_65_and_111_models(tmp_path):
    create_folder(tmp_path, template_text("mira-titan"))
    folder = Folder(tmp_path)
    assert submit_tier(folder, None, 0) == Submitted(36, 11, 0, 0)
    assert (
        count(tmp_path, "points", "tier = 1 AND json_extract(parameters, '$.omega_nu') = 0") == 10
    )
    assert [submit_tier(folder, None, 0).training for _ in range(2)] == [29, 46]
    assert submit_tier(folder, 3, 0) == Submitted(0, 0, 111, 0)
    with pytest.raises(InputError, match="no tier 4"):
        submit_tier(folder, None, 0)


@pytest.mark.needs("data")
def test_the_published_design_fits_the_template_whose_holdout_is_the_papers(tmp_path, data):
    create_folder(tmp_path, template_text("mira-titan"))
    folder = Folder(tmp_path)
    assert submit_table(folder, data / "mira-titan/design.csv", 0) == Submitted(111, 11, 0, 0)
    assert query(tmp_path, "SELECT count(*) FROM points GROUP BY tier") == [
        (11,),
        (36,),
        (29,),
        (46,),
    ]
    with (data / "mira-titan/validation.csv").open() as file:
        published = {
            row.pop("model"): {k: float(v) for k, v in row.items()} for row in csv.DictReader(file)
        }
    assert folder.campaign.holdout == published


def test_reordering_the_parameters_moves_no_point(tmp_path):
    for name in ("kept", "reordered"):
        submit_tier(Folder(toy_campaign(tmp_path / name)), 1, 0)
    edit(tmp_path / "reordered", "a = [0.0, 1.0]\nb = [0.0, 1.0]", "b = [0.0, 1.0]\na = [0.0, 1.0]")
    for name in ("kept", "reordered"):
        submit_tier(Folder(tmp_path / name), 2, 0)
    kept, reordered = (
        query(tmp_path / name, "SELECT * FROM points") for name in ("kept", "reordered")
    )
    assert kept == reordered


def test_a_table_makes_a_tier_after_the_designs_and_is_queued_once(tmp_path):
    folder = Folder(toy_campaign(tmp_path))
    submit_tier(folder, 1, 0)
    path = table(tmp_path, "a,b\n0.1,0.2\n0.3,0.4\n0.1,0.2\n")
    assert submit_table(folder, path, 0) == Submitted(2, 0, 1, 0)
    assert submit_table(folder, path, 0) == Submitted(0, 0, 3, 0)
    assert count(tmp_path, "points", "tier = 3") == 2


@pytest.mark.parametrize(
    ("text", "holdout", "message"),
    [
        ("a,b\n0.9,0.9\n0.3100000001,0.42", False, "same point as H1, a holdout point"),
        ("a,b\n0.9,0.9\n0.5,0.5", True, "same point as mine, a training point"),
        ("model,a,b\nmine,0.9,0.9", False, "Two different points are named mine"),
    ],
)
def test_a_clash_changes_nothing(tmp_path, text, holdout, message):
    folder = Folder(toy_campaign(tmp_path))
    submit_table(folder, table(tmp_path, "model,a,b\nmine,0.5,0.5"), 0)
    with pytest.raises(InputError, match=message):
        submit_table(folder, table(tmp_path, text), 0, holdout=holdout)
    assert count(tmp_path, "points") == 3


def test_a_tier_held_out_stays_held_out(tmp_path):
    folder = Folder(toy_campaign(tmp_path, tiers=(4, 8, 12), holdout=False))
    assert submit_tier(folder, 2, 0, holdout=True).holdout == 4
    assert submit_tier(folder, 3, 0) == Submitted(8, 0, 4, 0)


def test_a_forbidden_point_is_recorded_once_and_never_retried(tmp_path):
    edit(toy_campaign(tmp_path), "b = [0.0, 1.0]", "b = [-1.0, 1.0]")
    folder = Folder(tmp_path)
    submit_table(folder, table(tmp_path, "a,b\n0.5,-0.5"), 0)
    steering.retry(folder, 0)
    assert query(tmp_path, "SELECT state, wants, reason FROM tasks WHERE tier = 1") == 2 * [
        ("forbidden", None, "physics forbids it (positive b: b >= 0)")
    ]


def test_a_cancelled_tier_comes_back_when_submitted_again(tmp_path):
    folder = Folder(toy_campaign(tmp_path))
    submit_tier(folder, 2, 0)
    steering.cancel(folder, 2, 0)
    assert (
        count(tmp_path, "tasks", "state = 'cancelled'")
        == count(tmp_path, "tasks", "tier = 2")
        == 16
    )
    assert submit_tier(folder, 2, 0).revived == 16
    assert count(tmp_path, "tasks", "state = 'cancelled'") == 0


def test_points_that_a_fit_couldnt_use_are_refused_at_submission(tmp_path):
    crowd = Crowd(tmp_path, tiers=(12, 5001))
    file = tmp_path / "campaign.toml"
    free = file.read_text()
    settings = tomlkit.parse(free)
    settings["observables"]["curve"]["model"] = "gaussian_process"
    file.write_text(tomlkit.dumps(settings))
    before = crowd.count("points")
    with pytest.raises(emuherd.EmuherdError, match=r"5,001 training points.*at most 5,000"):
        submission.submit_tier(Folder(tmp_path), 2, crowd.now)
    assert crowd.count("points") == before
    file.write_text(free)
    assert submission.submit_tier(Folder(tmp_path), 2, crowd.now).training == 5001 - 12
