"""The nonlinear spectrum of cold matter and baryons, as a function of a snapshot's linear theory.

What is fitted is the *boost*: ln of the spectrum over that of one-loop perturbation theory, both
without baryon wiggles. That theory gives the wiggles, and the largest scales. The boost is a sum:

- a Gaussian process for the nested boxes that all simulated points have;
- a polynomial for what each further set of finer boxes changes, from the points that have it;
- the offset of those boxes' shared phases, from the central model's many realisations.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial
from scipy.interpolate import CubicSpline
from scipy.special import softmax

from emuherd.arrays import Array, Mask
from emuherd.interpolation import Interpolator
from emuherd.models.gaussian_process.fitting import fit_processes
from emuherd.models.model import Model, Problem, Regression
from emuherd.models.polynomial.fitting import fit_polynomials
from emuherd.spectra.nesting import BANDS, FinerBox, in_bands, join_boxes
from emuherd_coordinator.training.snapshots.linear_theory import LinearTheory, between_redshifts
from emuherd_coordinator.training.snapshots.runs import BoxRuns

#: Nested boxes from coarse to fine, and such nests by the name of their point.
Nest = Sequence[BoxRuns]
Nests = Mapping[str, Nest]

#: At this k^2 Sigma^2, perturbation theory and the simulations count alike.
_HANDOVER = 0.12
#: Each halving of the particles' spacing changes the power by about a quarter of the one before,
#: so all further ones add up to this share of the last.
_UNRESOLVED = 1 / 3
#: A finer box is so small that anything more supple than a cubic would follow its few halos.
_FINER_ORDER = 3
#: The offset is taken to hold for spectra of other shapes to within this share of itself.
_OFFSET_DOUBT = 0.15
#: The offset is tabulated at so many of the central model's redshifts.
_TRACK = 60
#: Each merger in a shared box leaves a bump in the boost at one amplitude, which the process
#: follows. So the process is averaged over these shifts of its first input, with Gaussian weights.
_SHIFTS = np.linspace(-0.1, 0.1, 9)
_SHIFT_WEIGHTS = softmax(-((_SHIFTS / 0.05) ** 2) / 2)


@dataclass(frozen=True)
class BoostErrors:
    """The variance of the boost at some snapshots, by its cause. Each is (bands, redshifts)."""

    fit: Array
    sampling: Array
    resolution: Array

    @property
    def std(self) -> Array:
        return np.sqrt(self.fit + self.sampling + self.resolution)


class CentralOffset:
    """What one central model's many phases give, less what the shared phases would.

    It is a function of the amplitude alone. Beyond the amplitudes that the model passed through it
    stays as it is above, and fades below, as sample variance does.
    """

    def __init__(self, nest: Nest, response: Callable[[LinearTheory], Array]) -> None:
        theory, boost = nest[0].theory, measured_boost(nest)
        track = theory.at(np.geomspace(1 + theory.z[-1], 1 + theory.z[0], _TRACK) - 1)
        self._amplitudes = track.inputs[:, 0]
        shared = response(track)
        offsets = boost[: len(shared)] @ between_redshifts(theory.z, track.z) - shared
        self._offset = CubicSpline(self._amplitudes, offsets, axis=1)
        # A few draws give a noisy variance, so it is smoothed over the snapshots.
        std = np.sqrt(sum(error[: len(shared)] ** 2 for error in _jackknife(nest, boost)))
        self._std_terms = polynomial.polyfit(theory.inputs[:, 0], np.transpose(std), 2)

    def __call__(self, theory: LinearTheory) -> Array:
        amplitudes = theory.inputs[:, 0]
        fading = 1 / np.cosh(2 * np.minimum(amplitudes - self._amplitudes[0], 0))
        return fading * self._offset(amplitudes.clip(*self._amplitudes[[0, -1]]))

    def variance(self, theory: LinearTheory) -> Array:
        """Return that of the central model's own sampling, and of carrying it to other shapes."""
        amplitudes = theory.inputs[:, 0].clip(*self._amplitudes[[0, -1]])
        own = polynomial.polyval(amplitudes, self._std_terms)
        return own**2 + (_OFFSET_DOUBT * self(theory)) ** 2


class SpectrumFit:
    """The fit of all snapshots' spectra. `stages` has ever longer nests, at ever fewer points.

    Attributes
    ----------
    left_out
        For each point of the first stage: the error of its boosts as the other points predict them.
    """

    def __init__(self, stages: Sequence[Nests], central: Nests, kmax: float) -> None:
        # The bands beyond those that are wanted would only add noise to the fit.
        self._wanted = slice(int(BANDS.searchsorted(kmax)) + 2)
        self.bands = BANDS[self._wanted]
        self._between_bands = Interpolator(np.log(self.bands))
        self._lengths = [len(next(iter(nests.values()))) for nests in stages]
        self._stages = list(map(self._fit_stage, stages, [0, *self._lengths]))
        errors = np.split(self._stages[0].errors, len(stages[0]))
        self.left_out = {
            name: error.T * self._simulated_share(nest[0].theory)
            for (name, nest), error in zip(stages[0].items(), errors, strict=True)
        }
        finest = stages[-1].values()
        amplitudes = np.concatenate([nest[0].theory.inputs[:, 0] for nest in finest])
        last = np.hstack([self._gain(nest, len(nest) - 1) for nest in finest])
        self._last_gain = polynomial.polyfit(amplitudes, np.abs(last.T), 2)
        self._offsets = [CentralOffset(nest, self._response) for nest in central.values()]

    def power(self, theory: LinearTheory, k: Array, change: Array | float = 0) -> Array:
        """Return the nonlinear spectrum as (k, z). `change` is added to the simulations' boost."""
        offset = np.mean([offset(theory) for offset in self._offsets], axis=0)
        boost = self._simulated_share(theory) * (self._response(theory) + offset + change)
        smooth = (1 + theory.one_loop(k)) * np.exp(self.from_bands(boost, k))
        return theory.smooth_power(k) * (smooth + theory.wiggles(k))

    def errors(self, theory: LinearTheory) -> BoostErrors:
        """Return the variances of the boost. That of perturbation theory counts with the fit's."""
        share = self._simulated_share(theory)
        fit = sum(stage.model.std(theory.inputs).T ** 2 for stage in self._stages)
        # The missing two-loop term is of the order of the square of the one-loop term.
        two_loops = (1 - share) * 0.15 * theory.nonlinearity(self.bands) ** 2
        sampling = np.mean([offset.variance(theory) for offset in self._offsets], axis=0)
        resolution = _UNRESOLVED * polynomial.polyval(theory.inputs[:, 0], self._last_gain)
        return BoostErrors(
            share**2 * fit + two_loops**2,
            share**2 * sampling,
            (share * resolution) ** 2,
        )

    def residual(self, nest: Nest) -> Array:
        """Return the boost of a nest that has some whole stages, less its prediction."""
        stages = self._stages[: 1 + self._lengths.index(len(nest))]
        return self._gain(nest, 0) - sum(s.model.predict(nest[0].theory.inputs).T for s in stages)

    def from_bands(self, values: Array, k: Array) -> Array:
        """Interpolate values of shape (bands, z) to other k. Below the bands they fade as k^2."""
        fading = np.minimum(k / self.bands[0], 1)[:, None] ** 2
        return fading * (self._between_bands.matrix(np.log(k)) @ values)

    def _fit_stage(self, nests: Nests, before: int) -> Regression[Model]:
        """Fit what the nests have gained over their first `before` boxes."""
        gains = [self._gain(nest, before) for nest in nests.values()]
        inputs = [nest[0].theory.inputs for nest in nests.values()]
        problem = Problem.plain(np.vstack(inputs), np.hstack(gains).T)
        runs = np.repeat(range(len(nests)), len(inputs[0]))
        problem = replace(problem, groups=runs, order=_FINER_ORDER)
        return fit_polynomials(problem) if before else fit_processes(problem)

    def _gain(self, nest: Nest, boxes: int) -> Array:
        """What a nest's boost has gained over that of its first few boxes, or over none."""
        return (measured_boost(nest) - (measured_boost(nest[:boxes]) if boxes else 0))[self._wanted]

    def _response(self, theory: LinearTheory) -> Array:
        """The boost that the shared phases would give at the finest resolution."""
        process, *finer = (stage.model for stage in self._stages)
        shifted = np.repeat([theory.inputs], len(_SHIFTS), axis=0)
        shifted[..., 0] += _SHIFTS[:, None]
        boosts = process.predict(np.concatenate(shifted)).reshape(*shifted.shape[:2], -1)
        smooth = np.tensordot(_SHIFT_WEIGHTS, boosts, 1)
        return np.transpose(smooth + sum(model.predict(theory.inputs) for model in finer))

    def _simulated_share(self, theory: LinearTheory) -> Array:
        return 1 - 1 / (1 + (theory.nonlinearity(self.bands) / _HANDOVER) ** 3)


def measured_boost(nest: Nest, kept: Mapping[int, Mask] = {}) -> Array:
    """Return the boost of joined boxes. `kept` chooses among the realisations of some of them."""
    chosen = [kept.get(place, slice(None)) for place in range(len(nest))]
    finer = [
        FinerBox(
            _in_bands(box, "treepm_pk_cb", runs),
            _in_bands(box, "twin_pk_cb", runs),
            side=box.spec.box,
            twin_spacing=before.spec.spacing,
        )
        for before, box, runs in zip(nest, nest[1:], chosen[1:], strict=False)
    ]
    theory, largest = nest[0].theory, _in_bands(nest[0], "treepm_pk_cb", chosen[0])
    unit = theory.smooth_power(BANDS) * (1 + theory.one_loop(BANDS))
    return np.log(join_boxes(largest, finer, unit))


def _jackknife(nest: Nest, whole: Array) -> Iterator[Array]:
    """Yield errors of a nest's boost whose squares add up to its sampling variance."""
    for place, box in enumerate(nest):
        draws = np.array([box.spec.draw(run)[0] for run in range(box.spec.realisations)])
        for draw in range(box.spec.draws):
            without = measured_boost(nest, {place: draws != draw})
            yield (without - whole) * np.sqrt(1 - 1 / box.spec.draws)


def _in_bands(box: BoxRuns, name: str, runs: Mask | slice) -> Array:
    """One spectrum of a box, less its wiggles and over the smooth one-loop one, as (bands, z).

    The widest bands would blur that theory's rise, so it is divided out first.
    """
    power, own = (box.arrays[key][runs].mean(axis=0) for key in (name, "treepm_linear_pk"))
    linear, wiggles, smooth = box.in_shells
    # Dividing by the run's own linear field takes out most of the sample variance.
    power[: len(own)] *= linear[: len(own)] / own
    return in_bands(box.arrays["treepm_k"][0], (power - wiggles) / smooth)
