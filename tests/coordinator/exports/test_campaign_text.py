"""A campaign file leaves without its paths, and comes back without anything that could run."""

import tomllib

import pytest

from emuherd.errors import InputError
from emuherd_coordinator.campaign.settings import CampaignSettings
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.exports.campaign_text import DATA_KEYS, for_export, for_restoring

DATA = "observables = { curve = {}, loglike = {} }\nparameters = { a = [0, 1] }\n"


def test_every_key_of_the_campaign_file_is_known_as_data_or_not():
    """A new key goes into DATA_KEYS only if it can name no code and no file."""
    may_name_code = {"likelihood", "analysis", "software"}
    assert CampaignSettings.model_fields.keys() - DATA_KEYS <= may_name_code


@pytest.mark.parametrize("name", ["mira-titan", "mira-titan-nonlinear", "pico"])
def test_a_template_leaves_as_it_is(name):
    assert for_export(template_text(name)) == template_text(name)


@pytest.mark.parametrize(
    "words",
    [
        r"$\Lambda\mathrm{CDM}$ in $\Omega_m\,h^2$, or \alpha\beta\gamma",
        "lambda H0: -0.5 * ((H0 - 73) /1.04/2)**2",
        "k in h /Mpc/ and H in km /s/Mpc",
    ],
)
def test_what_only_looks_like_a_path_leaves_as_it_is(words):
    text = f"# {words}\ntitle = '{words}'\n[likelihood.use.x]\nexternal = '{words}'\n"
    assert for_export(text) == text


def test_a_likelihoods_formula_loses_only_the_folders_in_its_quotes():
    formula = "lambda a: a /scale/norm/2 + np.loadtxt('{}data.txt')[0]"
    text = for_export(f'[likelihood.use.x]\nexternal = "{formula.format("/home/A Name/")}"')
    assert tomllib.loads(text)["likelihood"]["use"]["x"]["external"] == formula.format("")


def test_no_path_leaves():
    text = for_export(
        r"""# From /home/secret/runs/a.yaml, as https://example.org/a/b says. k is in 1/Mpc.
title = "From ~/secret/a.ini # at 70 km/s/Mpc" # C:\Users\secret\a.ini
known_limits = ['See /secret/notes.txt']
[jobs.imported]
unit = "# /s/Mpc"
[likelihood]
use = { bao = { path = "/data/secret/bao" } }
packages_path = "secret"
[analysis]
file = "secret.yaml"
"""
    )
    assert "secret" not in text
    assert text.startswith("# From a.yaml, as https://example.org/a/b says. k is in 1/Mpc.\n")
    assert tomllib.loads(text) == {
        "title": "From a.ini # at 70 km/s/Mpc",
        "known_limits": ["See notes.txt"],
        "jobs": {"imported": {"unit": "# /s/Mpc"}},
        "likelihood": {"use": {"bao": {"path": "bao"}}},
    }


@pytest.mark.parametrize(
    "code",
    [
        '[likelihood.use.x]\nexternal = """lambda: 0\n[likelihood]\r\n\\u2028\\ruse = 1"""',
        'likelihood.use.x = {}\nlikelihood.points = 3\n"analysis" = { file = "a.yaml" }',
        '[likelihood.use.x]\n[training]\n["likeli\\u0068ood".priors]\n[[later]]\nclass = "os"',
    ],
)
def test_all_but_data_becomes_comments_that_the_owner_can_bring_back(code):
    text, notes = for_restoring(DATA + code, "From afar.")
    tables, given = tomllib.loads(text), tomllib.loads(DATA + code)
    assert tables.keys() <= set(DATA_KEYS)
    assert (tables["observables"], tables["known_limits"]) == ({"curve": {}}, ["From afar."])
    assert "[likelihood]" in notes[0]
    comments = [line[2:] for line in text.split("\n") if line.startswith("#")]
    disabled = tomllib.loads("\n".join(comments[1:]))
    assert disabled.pop("observables") == {"loglike": {}}
    assert disabled == {key: value for key, value in given.items() if key not in DATA_KEYS}


@pytest.mark.parametrize("text", ["", "[", "observables = 3", "a = " + "[" * 5000])
def test_what_is_no_campaign_file_is_refused(text):
    with pytest.raises(InputError, match="not a campaign file"):
        for_restoring(text, "From afar.")
