"""A model from another package."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import emuherd
from emuherd.models import MODELS

PLUG_IN = """
from dataclasses import replace
from emuherd.models import MODELS, model, polynomial

class Renamed(polynomial.model.PolynomialModel):
    kind = "renamed"

def fit(problem):
    fitted = MODELS["polynomial"].fit(problem)
    return replace(fitted, model=Renamed(**{n: getattr(fitted.model, n) for n in FIELDS}))

FIELDS = Renamed.__dataclass_fields__.keys() - {"kind"}
KIND = model.ModelKind(fit, lambda problem: fit(problem).model, Renamed.from_arrays, 1000)
"""
USE = """
import numpy as np, emuherd
a = np.linspace(0, 1, 20)
emuherd.fit({"a": a}, 1 + a, model="renamed").save("line.h5")
print(emuherd.load("line.h5")["output"]({"a": 0.5}))
"""


def test_an_installed_model_is_found_by_name_and_its_files_need_it(tmp_path):
    (tmp_path / "renamed.py").write_text(PLUG_IN)
    (metadata := tmp_path / "renamed-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: renamed\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[emuherd.models]\nrenamed = renamed:KIND\n")
    printed = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, text=True)
    assert float(printed) == pytest.approx(1.5, rel=1e-4)
    with pytest.raises(emuherd.EmulatorFileError, match="another package: There is no model 'ren"):
        emuherd.load(tmp_path / "line.h5")


def test_a_model_under_another_name_than_its_kind_is_refused(monkeypatch):
    monkeypatch.setitem(MODELS, "other", replace(MODELS["polynomial"]))
    with pytest.raises(ValueError, match="give both the same name"):
        emuherd.fit({"a": np.linspace(0, 1, 20)}, np.linspace(1, 2, 20), model="other")
