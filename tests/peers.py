"""Other groups' emulators, from the public data: `peers`, and CosmicEmu in `mira-titan`.

They are for scoring only. Nothing is fitted to them.
"""

from dataclasses import dataclass

import numpy as np

from emuherd.physics.constants import DENSITY_PER_EV
from emuherd.physics.names import MATTER_PARAMETERS

#: Emulators of simulations that are independent of ours and of Mira-Titan's.
SPECTRUM_PEERS = ("euclidemu2", "csst_2024", "aemulus_nu", "gokunemu", "dark_emulator2")


@dataclass(frozen=True)
class PeerTable:
    """Several emulators' predictions at the same models.

    Columns have the shape (model, node, z), and are NaN outside that emulator's range.
    """

    models: np.ndarray
    points: dict[str, np.ndarray]
    axis: str
    nodes: np.ndarray
    z: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def read(cls, path, axis):
        """`axis` is the table's `k` or `mass`."""
        rows = _rows(path)
        keys = ["model", axis, "z"]
        models, nodes, z = (np.unique(rows[key]) for key in keys)
        rows = np.sort(rows, order=keys).reshape(len(models), len(nodes), len(z))
        points = {name: rows[name][:, 0, 0].astype(float) for name in MATTER_PARAMETERS}
        columns = {name: rows[name] for name in rows.dtype.names if name not in (*keys, *points)}
        return cls(models, points, axis, nodes, z, columns)

    @property
    def neutrino_mass(self):
        """Each model's sum of masses, in eV."""
        return self.points["omega_nu"] / DENSITY_PER_EV

    def evaluate(self, predict):
        """A predictor's values, `std` or Jacobian at the table's models and nodes."""
        return predict(self.points, **{self.axis: self.nodes, "z": self.z})

    def median(self, names=SPECTRUM_PEERS):
        """The median of these columns, which is NaN where fewer than two have a value."""
        values = np.ma.masked_invalid([self.columns[name] for name in names])
        return np.where(values.count(axis=0) >= 2, np.ma.median(values, axis=0), np.nan)

    def scatter(self):
        """The standard deviation of ln P among the peers."""
        return np.nanstd(np.log([self.columns[name] for name in SPECTRUM_PEERS]), axis=0, ddof=1)

    def within(self, values, low=0, high=np.inf, z=None):
        """The values at nodes above `low` and up to `high`, and at these redshifts or all."""
        nodes = (self.nodes > low) & (self.nodes <= high)
        return values[:, nodes][..., np.isin(self.z, self.z if z is None else z)]


def cosmic_emu(path, z, kmax):
    """k from 0.01/Mpc and P(k, z) at the fiducial model, which has massless neutrinos."""
    table = _rows(path)
    table = table[(table["model"] == "M000") & (table["k"] >= 0.01) & (table["k"] <= kmax)]
    rows = [table[np.isclose(table["z"], redshift)] for redshift in z]
    return rows[0]["k"], np.transpose([at_z["p_total"] for at_z in rows])


def _rows(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


def start_exponent(table, emulator, power, reference):
    """The exponent a and its error, if `power` came from runs that start at sigma8 (1 - f_nu)^a.

    Such a start changes the ratio of nonlinear to linear power, by that ratio's slope in sigma8.
    Each k and z from 0.25 to 5/Mpc and up to z = 1 has a free offset from `reference`, so only the
    trend with f_nu counts. The error is a jackknife's, over the models.
    """
    slopes = [
        table.evaluate(emulator[name].jacobian)["sigma8"] / table.evaluate(emulator[name])
        for name in ("nonlinear_pk", "linear_pk")
    ]
    cold_share = 1 - table.points["omega_nu"] / table.points["omega_m"]
    shift = (table.points["sigma8"] * np.log(cold_share))[:, None, None] * np.subtract(*slopes)
    x, y = (
        table.within(values, 0.25, z=table.z[table.z <= 1]).reshape(len(table.models), -1)
        for values in (shift, np.log(power / reference))
    )
    y = np.ma.masked_invalid(y)
    x = np.ma.masked_array(x, y.mask)

    def slope(rows):
        centred = x[rows] - x[rows].mean(axis=0)
        return (centred * y[rows]).sum() / (centred**2).sum()

    answered = np.flatnonzero(y.count(axis=1))
    left_out = [slope(answered[answered != row]) for row in answered]
    return slope(answered), np.std(left_out) * np.sqrt(len(answered) - 1)
