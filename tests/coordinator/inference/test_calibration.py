import getdist
import numpy as np
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.inference.calibration import Priors, calibrate
from emuherd_coordinator.tables.measurements.measurement import Measurement, read_measurement
from tests.reference import MASSIVE, Universe

EMULATOR = emuherd.load("mira-titan-linear")
PK = EMULATOR["linear_pk"]
CLEAN = "k,z,linear_pk,std\n0.1,0.5,4000.5,40\n0.2,0.5,1500,30\n"


def test_a_mock_from_camb_gives_back_its_parameters(programs, tmp_path):
    k, free = np.geomspace(0.01, 0.5, 15), ("omega_m", "sigma8")
    power = Universe(MASSIVE, [0, 1]).power(k * MASSIVE["h"]) * MASSIVE["h"] ** 3
    rows = np.column_stack([k.repeat(2), [0, 1] * len(k), power.ravel()])
    np.savetxt(tmp_path / "mock.txt", rows[::-1], header="k z P")
    np.save(tmp_path / "cov.npy", np.outer(*[0.01 * rows[::-1, 2]] * 2) * (0.5 + np.eye(30) / 2))
    fixed = [f"{name}={value}" for name, value in MASSIVE.items() if name not in free]
    command = ["calibrate", "mira-titan-linear", "linear_pk", "mock.txt", *fixed, "--h-units"]
    done = programs.emuherd(*command, "--covariance", "cov.npy", cwd=tmp_path)
    assert done.stderr == ""
    chain = getdist.loadMCSamples(str(tmp_path / "chains" / "mock"), no_cache=True)
    for name in free:
        assert abs(chain.mean(name) - MASSIVE[name]) < 0.4 * chain.std(name) < 0.002
    assert (tmp_path / "chains" / "mock.png").stat().st_size > 5000
    again = programs.emuherd(*command, "--covariance", "cov.npy", cwd=tmp_path, fails=True)
    assert "--force" in again.stderr


def test_the_posterior_is_as_wide_as_both_errors_and_the_prior_make_it():
    axes = {"k": np.geomspace(0.5, 5, 20), "z": 0.0}
    values = PK(MASSIVE, **axes)
    noise = np.diag((1e-4 * values) ** 2)
    data = Measurement({"k": axes["k"], "z": np.zeros(20)}, values, noise)
    fixed = {name: value for name, value in MASSIVE.items() if name != "sigma8"}
    slope, own = PK.jacobian(MASSIVE, **axes)["sigma8"], PK.covariance(MASSIVE, **axes)
    expected, if_independent = (
        (slope @ np.linalg.solve(noise + each, slope)) ** -0.5
        for each in (own, np.diag(own.diagonal()))
    )
    assert expected > 1.5 * if_independent
    found = calibrate(PK, data, Priors(fixed, normal={"sigma8": (0.76, expected)}), seed=1)
    assert found.samples.std("sigma8") == pytest.approx(expected / np.sqrt(2), rel=0.15)
    assert found.widening["sigma8"] > 2
    assert (found.cut, found.p_value > 0.5) == ([], True)


def test_a_measurement_that_no_model_fits_is_told_by_its_edge_and_its_chi2():
    least = EMULATOR["rdrag"](MASSIVE | {"omega_m": EMULATOR.space.extents()["omega_m"][1]})
    data = Measurement({}, np.array([least - 4.5]), np.eye(1))
    fixed = {name: value for name, value in MASSIVE.items() if name != "omega_m"}
    found = calibrate(EMULATOR["rdrag"], data, Priors(fixed), seed=1)
    assert (found.cut, found.p_value < 1e-5) == (["omega_m"], True)


def test_the_posterior_ends_where_the_trained_region_does():
    """wa's range depends on w0, so part of the box that holds them is outside."""
    data = Measurement({}, np.array([EMULATOR["rdrag"](MASSIVE)]), np.array([[1e4]]))
    fixed = {name: value for name, value in MASSIVE.items() if name not in ("w0", "wa")}
    samples = calibrate(EMULATOR["rdrag"], data, Priors(fixed), seed=1).samples
    assert EMULATOR.contains(fixed | {name: samples[name] for name in ("w0", "wa")}).all()
    ends, random = EMULATOR.space.extents(), np.random.default_rng(0)
    flat = {name: random.uniform(*ends[name], 20_000) for name in ("w0", "wa")}
    inside = EMULATOR.contains(fixed | flat)
    assert inside.mean() < 0.9
    for name, values in flat.items():
        assert abs(samples.mean(name) - values[inside].mean()) < 0.1 * values[inside].std()
        assert samples.std(name) == pytest.approx(values[inside].std(), rel=0.05)


def read(tmp_path, content, covariance=None, **held):
    (tmp_path / "data").write_text(content)
    (tmp_path / "cov").write_text(covariance or "")
    return read_measurement(
        tmp_path / "data", covariance and tmp_path / "cov", PK.observable, held, EMULATOR
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("DR2\nSigma_P; P(k) [Mpc^3]; K [1/Mpc]\n40;4000,5;0,1\n30;1500;0,2", {"z": 0.5}),
        ("# Mock P(k) at z = 0.5\n# A mock power spectrum\n0.1 4000.5 40\n0.2 1500 30", {"z": 0.5}),
        ("# wavenumber sigma_P [Mpc^3] P [Mpc^3]\n0.1 40 4000.5\n0.2 30 1500", {"z": 0.5}),
        ("0.1 0.5 4000.5\n0.2 0.5 1500", {"covariance": "1600 0\n0 900"}),
        (CLEAN, {"covariance": ",0,1\n0,1600.0,0\n1,0,900.0"}),
        (CLEAN, {"covariance": "0,1\n1600.0,0\n0,900.0"}),
    ],
)
def test_a_measurement_as_people_save_it(tmp_path, content, options):
    found = read(tmp_path, content, **options)
    assert {n: at.tolist() for n, at in found.coordinates.items()} == {
        "k": [0.1, 0.2],
        "z": [0.5, 0.5],
    }
    assert (found.values.tolist(), found.covariance.tolist()) == (
        [4000.5, 1500],
        [[1600, 0], [0, 900]],
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"z": 1}, "has a column z"),
        (CLEAN.replace("k,", "k [h/Mpc],", 1), {}, "add --h-units"),
        ("# k P std\n# h/Mpc (Mpc/h)^3\n0.1 4000 40", {"z": 0}, "add --h-units"),
        (CLEAN.replace("std", "error [%]"), {}, "values' own unit"),
        (CLEAN.replace("linear_pk", "linear_pk_cb"), {}, "which is not linear_pk"),
        ("".join(f"{n} {n} 1 1\n" for n in range(99)), {}, "9,801 distinct places"),
        ("0.1 4e3x 40x\n0.2 1500 30\n0.3 900 9", {"z": 0}, "line 1: column 2 is '4e3x'"),
        (CLEAN.replace(",30", ",0"), {}, "line 3: its std is not positive"),
        (CLEAN.replace("linear_pk,std", "P0,P2"), {}, "unclear"),
        ("0.1 4000.5 40\n0.2 1500 30", {}, "3 columns and no header"),
        (CLEAN, {"covariance": "1 2\n2 1"}, "not positive definite"),
        (CLEAN, {"covariance": "2 0\n1 2"}, "not symmetric"),
        (CLEAN, {"covariance": "1\n2"}, "2 by 1"),
    ],
)
def test_what_is_wrong_with_one_is_named(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **options)
