import pytest

from emuherd.errors import InputError
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.points import submission
from emuherd_coordinator.storage.folder import Folder, create_folder
from tests.campaigns import count, edit


@pytest.fixture
def path(tmp_path):
    create_folder(tmp_path, template_text("mira-titan"))
    return tmp_path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 1", "sead = 1", "in 'design', 'sead' is not a known key; did you mean 'seed'"),
        ("[design]", "[Design]", "did you mean 'design'"),
        (
            "k = [",
            "kmx = 20\nk = [",
            "in 'jobs.camb', 'kmx' is not a known key; did you mean 'kmax'",
        ),
        (
            "[0.55, 0.85]",
            "[0.85, 0.55]",
            r"in 'parameters.h', the range \[0.85, 0.55\] is reversed",
        ),
        ("[0.55, 0.85]", "[0, 55, 0, 85]", "parameters.h.*decimal points"),
        ("[0.55, 0.85]", "[0.55, inf]", "parameters.h"),
        ("[0.55, 0.85]", "true", "parameters.h"),
        ("omega_m = [", "Omega_m = [", "'Omega_m' is another quantity"),
        ("ns = [0.85, 1.05]", "", "needs ns"),
        ("ns = [0.85, 1.05]", "ns = [0.85, 1.05", "not valid TOML.*line"),
        ("[0.55, 0.85]", "[0.55, 0.75]", "in 'holdout.E001', h = 0.7822 is outside"),
        ("[26, 55, 101]", "[26, 29, 20]", "rise"),
        ("omega_nu = [0.0, 0.01]", "omega_nu = 0.0", "the edge holds omega_nu"),
        ('needs = ["camb"]', 'needs = ["cmab"]', "did you mean 'camb'"),
        ('needs = ["camb"]', 'needs = ["analysis"]', "ring"),
        ('needs = ["camb"]', "", "reads wide_pk_cb"),
        ("k = [0.001, 10.0]", "k = [0.001, 20.0]", "kmax"),
        ('needs = ["camb"]', 'needs = ["camb", "camb"]', "exactly one job"),
        ("z = [0.0, 2.02]", "z = [0.0, 20.0]", "fit ends at z = 5"),
        ("[0.55, 0.85]", "[55, 85]", "h = 55 to 85 looks like H0"),
        ("z = [0.0, 2.02]", "z = 0", r"jobs.camb.z.*\[lowest, highest\]"),
        ("rdrag = {", "r_drag = {", "did you mean 'rdrag'"),
        ('"As/1"', '"As/9"', "no baseline 'As/9'"),
        ("[design]", '[constraints]\nx = "w0 + wb < 0"\n[design]', "'wb', which is no parameter"),
    ],
)
def test_a_mistake_gets_one_sentence(path, old, new, message):
    edit(path, old, new)
    with pytest.raises(InputError, match=message) as caught:
        Folder(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("logA = [", "As = [", r"'As' is another quantity.*logA = ln"),
        ("r = 0.0", "r = [0.0, 0.1]", "r needs tensors true"),
        ("tau = [0.01, 0.13]", "tau = [-0.2, -0.1]", "forbids the whole box .optical depth"),
        ("[1.03842, 1.04338]", "[0.0103, 0.0105]", "looks like the angle itself"),
        ('corrects = "camb"', 'corrects = "cmab"', "did you mean 'camb'"),
        ('corrects = "camb"', 'corrects = "camb"\nlmax = 2000', "same outputs"),
        ("[jobs.camb]", "[jobs.camb]\nonly = { training = 5 }", "every job is at only some"),
        ('model = "polynomial"', 'model = "gaussian_process"', "observables.te.*go with model"),
        ('model = "polynomial"', 'model = "pico"', "training.model.*polynomial"),
        ("tt = { ", "tt = { order = 7, ", "observables.tt.order"),
        ("tt = { ", "tt = { cuts = { tau = [0.5] }, ", "cuts in tau must lie inside"),
        ("tt = { ", "tt = { cuts = { tau = [0.08, 0.04] }, ", "rising"),
        ('tt = { baseline = "none"', "tt = { cuts = { omch2 = [0.12] }", "in place of omch2"),
        ("priors = { tau", "priors = { Tau", "did you mean 'tau'"),
        ("std = 0.0075", "std = 0", "likelihood.priors.tau.std"),
    ],
)
def test_a_mistake_in_a_cmb_campaign_gets_one_sentence(tmp_path, old, new, message):
    create_folder(tmp_path, template_text("planck"))
    edit(tmp_path, old, new)
    with pytest.raises(InputError, match=message):
        Folder(tmp_path)


def test_notepads_byte_order_mark_and_line_ends_change_nothing(path):
    before, file = Folder(path).campaign, path / "campaign.toml"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert Folder(path).campaign == before


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("[0.55, 0.85]", "[0.6, 0.85]", "parameters.h"),
        ("z = [0.0, 2.02]", "z = [0.0, 3.0]", "jobs.camb.z"),
        ("k = [", "accuracy_boost = 2\nk = [", "jobs.camb.accuracy_boost"),
        ("seed = 1", "seed = 2", "design.seed"),
        ("[26, 55, 101]", "[27, 55, 101]", "design.tiers"),
        ("[jobs.analysis]", "[jobs.halos]", "jobs.analysis"),
        ("[design]", '[constraints]\nx = "h < 0.84"\n[design]', "constraints.x"),
    ],
)
def test_a_change_of_meaning_is_refused_by_name_once_points_are_submitted(path, old, new, key):
    original = (path / "campaign.toml").read_text()
    edit(path, old, new)
    Folder(path)
    (path / "campaign.toml").write_text(original)
    submission.submit_tier(Folder(path), 1, 0)
    edit(path, old, new)
    with pytest.raises(InputError, match=f"'{key}' was"):
        Folder(path)


def test_tiers_jobs_observables_and_limits_may_be_added(path):
    submission.submit_tier(Folder(path), 1, 0)
    edit(path, "[26, 55, 101]", "[26, 60, 101, 150]")
    edit(path, "k = [", "time_limit = 999\nk = [")
    edit(
        path,
        "[jobs.analysis]",
        '[jobs.small]\nkind = "mass_function"\nneeds = ["camb"]\n[jobs.analysis]',
    )
    edit(
        path,
        "mass_function = {",
        'dwarfs = { job = "small", output = "mass_function" }\nmass_function = { job = "analysis",',
    )
    submission.submit_tier(Folder(path), 4, 0)
    assert count(path, "tasks") == 3 * (160 + 11)
