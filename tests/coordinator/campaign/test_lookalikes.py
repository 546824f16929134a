"""Values that are another quantity's are refused with the cause, and wide boxes are not."""

import time
import tomllib

import pytest
import tomlkit
from hypothesis import example, given
from hypothesis import strategies as st

from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace
from emuherd_coordinator.campaign.campaign import resolve_campaign
from emuherd_coordinator.campaign.lookalikes import check_box
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.points.submission import submit_table, submit_tier
from emuherd_coordinator.storage.folder import Folder, create_folder
from tests.campaigns import count, edit


def tables(template, **parameters):
    whole = tomllib.loads(template_text(template))
    replaced = {"H0": "theta_MC_100", "zrei": "tau"}
    kept = {k: v for k, v in whole["parameters"].items() if k not in map(replaced.get, parameters)}
    job = next(iter(whole["jobs"]))
    return {
        "parameters": kept | parameters,
        "design": {"method": "sobol", "tiers": [8]},
        "jobs": {job: whole["jobs"][job]},
        "observables": {"rdrag": {}},
    }


@pytest.mark.parametrize(
    ("template", "parameters", "cause"),
    [
        ("mira-titan", {"omega_m": [0.27, 0.33]}, r"0.27 to 0.33 looks like Omega_m, .* h\^2"),
        ("mira-titan", {"omega_m": [0.1, 0.5], "omega_b": 0.049}, "like Omega_m.*like Omega_b"),
        ("mira-titan", {"omega_m": [0.1, 0.4], "h": [0.6, 0.8]}, "like Omega_m"),
        ("mira-titan", {"omega_m": [0.1, 0.35], "h": 0.67}, "like Omega_m"),
        ("planck", {"omch2": [0.08, 0.35]}, "like Omega_c"),
        ("mira-titan", {"omega_b": [0.03, 0.07]}, "like Omega_b"),
        ("mira-titan", {"h": [0.6, 80]}, "like H0"),
        ("mira-titan", {"omega_nu": 0.06}, "like a mass in eV"),
        ("mira-titan", {"sigma8": 2.1e-9}, "like As"),
        ("planck", {"omch2": [0.2, 0.3]}, "like Omega_c"),
        ("planck", {"ombh2": [0.03, 0.06]}, "like Omega_b"),
        ("planck", {"H0": [0.6, 0.8]}, "like h"),
        ("planck", {"logA": [1.8, 2.4]}, "like As"),
        ("planck", {"logA": [-20.2, -19.8]}, "another logarithm"),
        ("planck", {"mnu": [0.0, 0.01]}, "like a density"),
        ("planck", {"zrei": 0.055}, "like the optical depth"),
    ],
)
def test_another_quantity_is_refused(template, parameters, cause):
    with pytest.raises(InputError, match=cause):
        resolve_campaign(tables(template, **parameters))


@pytest.mark.parametrize(
    ("template", "parameters"),
    [
        ("pico", {}),
        ("mira-titan", {"omega_m": [0.08, 0.24], "h": [0.55, 0.9]}),
        ("mira-titan", {"omega_m": [0.03, 0.745], "omega_b": [0.009, 0.058]}),  # As DES's priors.
        ("mira-titan", {"omega_m": [0.07, 0.281], "omega_b": [0.019, 0.026]}),  # As KiDS's.
        ("mira-titan", {"omega_m": 0.24, "omega_b": 0.039, "h": [0.85, 0.95]}),
        ("mira-titan", {"omega_b": [0.005, 0.1], "omega_nu": [0, 0.03], "sigma8": [0.4, 1.6]}),
        ("planck", {"omch2": [0.051, 0.255]}),  # KiDS's own.
        ("planck", {"omch2": [0.001, 0.99], "logA": [1.61, 3.91], "mnu": 0.0}),
    ],
)
def test_a_wide_box_passes(template, parameters):
    space = resolve_campaign(tables(template, **parameters)).space
    assert set(parameters) <= set(space.names)


@given(st.floats(0.24, 0.4), st.floats(0.04, 0.06), st.floats(0.6, 0.75), st.floats(0.01, 0.3))
@example(0.4, 0.06, 0.75, 0.3)
@example(0.24, 0.04, 0.75, 0.01)
def test_a_likely_universe_passes_only_with_h_squared(matter, baryons, h, width):
    def box(factor):
        centres = {"omega_m": matter * factor, "omega_b": baryons * factor}
        ranges = {n: {"range": [c / (1 + width), c * (1 + width)]} for n, c in centres.items()}
        return ParameterSpace(varied=ranges, fixed={"h": h})

    check_box(box(h**2), ())
    with pytest.raises(InputError, match=r"like Omega_m.*like Omega_b"):
        check_box(box(1), ())


def test_an_unusual_box_can_be_meant_and_once_submitted_always_opens(tmp_path):
    create_folder(tmp_path, tomlkit.dumps(tables("mira-titan", omega_m=[0.25, 0.3])))
    with pytest.raises(InputError, match=r'unusual = \["omega_m"\]'):
        Folder(tmp_path)
    edit(tmp_path, "[parameters]", 'unusual = ["omega_m"]\n[parameters]')
    submit_tier(Folder(tmp_path), 1, time.time())
    edit(tmp_path, 'unusual = ["omega_m"]', "")
    assert Folder(tmp_path).campaign.space.varied["omega_m"].range == (0.25, 0.3)
    edit(tmp_path, "[8]", "[8, 16]")
    with pytest.raises(InputError, match="looks like Omega_m"):
        submit_tier(Folder(tmp_path), 2, time.time())


def test_a_table_of_fractions_is_refused_inside_a_wide_box(tmp_path):
    fixed = {"sigma8": 0.8, "h": 0.68, "ns": 0.96, "w0": -1, "wa": 0, "omega_nu": 0}
    wide = tables("mira-titan", omega_m=[0.05, 0.45], omega_b=[0.008, 0.06], **fixed)
    create_folder(tmp_path, tomlkit.dumps(wide))

    def submit(factor):
        rows = "".join(f"{factor * (0.28 + n / 100)},{factor * 0.048}\n" for n in range(6))
        (tmp_path / "points.csv").write_text(f"omega_m,omega_b\n{rows}")
        submit_table(Folder(tmp_path), tmp_path / "points.csv", time.time())

    with pytest.raises(InputError, match=r"like Omega_m.*like Omega_b"):
        submit(1)
    submit(0.68**2)
    assert count(tmp_path, "points") == 6
