"""The whole install and the light one, as pip makes them in a fresh virtual environment.

So that no network is needed, dependencies are links to those of the running environment: just the
ones that the installed metadata asks for, and theirs in turn.
"""

import os
import shutil
import subprocess
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution, distributions
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import emuherd
from tests.emulators import READY_MADE, between_nodes, emulator, points_of
from tests.reference import PLANCK

pytestmark = pytest.mark.xdist_group("installed")

ROOT = Path(__file__).parents[2]
PACKAGES = ("shared/emuherd", "worker/emuherd_worker", "coordinator/emuherd_coordinator")
FIT = "from emuherd import *; a = [n / 19 for n in range(20)]\n"
FIT += "print(fit({'a': a}, [1 + x * x for x in a])['output']({'a': 0.5}))"
SENSITIVITY = "import emuherd; from emuherd.sensitivity import sensitivity\n"
SENSITIVITY += "print(sensitivity(emuherd.load('planck')['age'], samples=256).total.max())"
COBAYA = f"""
import emuherd.cobaya, cobaya
theory = {{"emuherd.cobaya.EmulatorTheory": {{"emulator": "planck"}}}}
info = {{"theory": theory, "likelihood": {{"emuherd.cobaya.EmulatedLikelihood": None}}}}
print(cobaya.get_model(info | {{"params": {PLANCK}}}, debug=40).loglikes()[0].sum())
"""
JAX = f"""
import emuherd, jax
jax.config.update("jax_enable_x64", True)
print(jax.grad(lambda ns: emuherd.load("planck")["tt"]({PLANCK} | {{"ns": ns}}, ell=700))(0.96))
"""


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def needed(requirements, extra=""):
    """The installed distributions that these requirements bring in, by name."""
    found = {}
    for requirement in map(Requirement, requirements or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            own = distribution(requirement.name)
            found[own.name] = own
            for its_extra in requirement.extras or [""]:
                found |= needed(own.requires, its_extra)
    return found


def link(packages, folder):
    for package in packages.values():
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(package.locate_file(top))


def sources(*packages):
    return {
        path.relative_to((ROOT / package).parent).as_posix()
        for package in packages
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


class Environment:
    def __init__(self, folder):
        venv.create(folder)
        self.folder, self.python = folder, folder / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        (folder / "build").mkdir()
        link(needed(["hatchling", "pip"]), folder / "build")

    def install(self, source):
        options = [
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
            "--no-compile",
            "--no-cache-dir",
        ]
        subprocess.run(
            [self.python, "-m", "pip", "install", "--quiet", "--no-cache-dir", *options, source],
            env=os.environ | {"PYTHONPATH": str(self.folder / "build")},
            check=True,
        )

    @property
    def emuherd(self):
        [only] = distributions(name="emuherd", path=[str(self.site)])
        return only

    def files(self):
        return {
            path.relative_to(self.site).as_posix()
            for package in self.site.glob("emuherd*")
            for path in package.rglob("*")
            if path.is_file() and package.suffix != ".dist-info"
        }

    def commands(self):
        return {path.name for path in self.python.parent.glob("emuherd*")}

    def run(self, program, extra=""):
        """With what the extra requires, and nothing else."""
        (packages := self.folder / f"with-{extra}").mkdir(exist_ok=True)
        link(needed(self.emuherd.requires, extra), packages)
        return subprocess.run(
            [self.python, "-B", "-c", program],
            env=os.environ | {"PYTHONPATH": str(packages)},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def number(self, program, extra):
        done = self.run(program, extra)
        assert done.returncode == 0, done.stderr
        return float(done.stdout)


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("light"))
    environment.install(ROOT / "shared")
    return environment


def test_the_two_installs_have_the_same_bounds_and_extras():
    whole, light = project("."), project("shared")
    assert set(light["dependencies"]) <= set(whole["dependencies"])
    for extra, requirements in light["optional-dependencies"].items():
        own = whole["optional-dependencies"][extra]
        assert set(requirements) - set(whole["dependencies"]) == set(own)
    for key in ("name", "license", "requires-python"):
        assert light[key] == whole[key]


def test_the_light_install_is_at_most_12_packages_and_150_megabytes(light):
    packages = [light.emuherd, *needed(light.emuherd.requires).values()]
    files = [Path(file.locate()) for package in packages for file in package.files]
    assert len(packages) <= 12
    assert sum(file.stat().st_size for file in files if file.exists()) <= 150e6
    assert light.emuherd.version == f"{emuherd.__version__}+light"
    assert light.emuherd.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()


@pytest.mark.parametrize("name", READY_MADE)
def test_the_light_install_predicts_as_the_whole_one_does(light, name):
    observable = "transfer" if name in ("planck", "pico") else "linear_pk"
    view = "in_h_units()" if observable == "transfer" else "extended().in_h_units()"
    [point] = points_of(name, 1)
    axes = {n: np.asarray(v).tolist() for n, v in between_nodes(emulator(name)[observable]).items()}
    program = f"""
import emuherd, numpy as np
emuherd.load({name!r}).save("copy.h5")
emulator, point, axes = emuherd.load("copy.h5"), {point}, {axes} | {{"k": [0.01, 0.1]}}
predictor = emulator[{observable!r}]
results = [emulator.contains(point), *predictor.jacobian(point, **axes).values()]
results += [predictor.std(point, **axes), predictor.covariance(point, **axes)]
results += [emulator.{view}[{observable!r}](point, **axes), len(emulator._repr_html_())]
results += [each(point).sum() for name, each in emulator.items() if name != "loglike"]
results = np.concatenate(results, axis=None)
"""
    done = light.run(program + "np.save('results.npy', results)")
    assert done.returncode == 0, done.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(light.folder)
        exec(program, here := {})
    np.testing.assert_allclose(np.load(light.folder / "results.npy"), here["results"], rtol=1e-6)


@pytest.mark.parametrize(
    ("program", "packages"),
    [(FIT, "scipy threadpoolctl"), (SENSITIVITY, "scipy"), (COBAYA, "cobaya")],
    ids=["fit", "sensitivity", "cobaya"],
)
def test_without_its_extra_a_feature_says_what_to_install(light, program, packages):
    errors = light.run(program).stderr
    assert f"'pip install {packages}'" in errors.splitlines()[-1]
    assert errors.count("Traceback") == 1


def test_the_extra_fit_gives_fitting_and_sensitivity(light):
    assert light.number(FIT, "fit") == pytest.approx(1.25, rel=1e-3)
    assert 0.3 < light.number(SENSITIVITY, "fit") < 1


def test_the_extra_cobaya_gives_the_theory(light):
    assert light.number(COBAYA, "cobaya") == pytest.approx(emulator("planck")["loglike"](PLANCK))


def test_the_extra_jax_gives_gradients(light):
    slope = emulator("planck")["tt"].jacobian(PLANCK | {"ns": 0.96}, ell=700)["ns"]
    assert light.number(JAX, "jax") == pytest.approx(slope)


def test_from_a_git_url_each_install_replaces_the_other_whole(tmp_path):
    """Unlike a folder, a URL isn't installed again if pip finds its name and version in place."""
    repository, environment = tmp_path / "repository", Environment(tmp_path / "environment")
    for folder in ("shared", "worker", "coordinator"):
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, repository / folder, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in ("init --quiet", "add .", "commit --quiet --no-gpg-sign --message=copy"):
        subprocess.run([*git, *command.split()], check=True)
    url = f"git+{repository.as_uri()}"

    environment.install(f"{url}#subdirectory=shared")
    assert environment.files() == sources("shared/emuherd")
    environment.install(url)
    assert environment.files() == sources(*PACKAGES)
    assert environment.commands() == {"emuherd", "emuherd-worker"}
    assert "camb" in environment.emuherd.entry_points.names
    environment.install(f"{url}#subdirectory=shared")
    assert environment.files() == sources("shared/emuherd")
    assert environment.commands() == environment.emuherd.entry_points.names == set()
