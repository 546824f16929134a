"""Choose a polynomial's terms, and how far least squares may trust each.

In nine inputs, order 6 has 5,005 terms, far more than a campaign has points. Nearly all are
negligible, in a regular way: a term's variance is about a product of one factor for each input in
it. Those factors are fitted by marginal likelihood. The polynomial grows by one order at a time,
keeps its likeliest terms, and stops at the order that predicts left-out points best.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.models.polynomial.legendre import Terms

#: It keeps this many terms, or one for each point that it sees if those are more.
_TERMS = 900
_TERMS_A_POINT = 2.5
#: A search costs the cube of its points. It sees this many, or half of all up to twice this many.
SEARCHED = 600
#: With fewer points than inputs and these, there is no search, and the polynomial is linear.
SPARE_POINTS = 4
_STEPS = 3
#: An order must cut the squared error to this fraction to earn its terms.
_WORTHWHILE = 0.95
#: Outputs are correlated, so together they count as no more independent ones than this.
_INDEPENDENT_OUTPUTS = 3
#: A partition must cut it to this fraction, as each cell has terms of its own.
_WORTH_CELLS = 0.5
#: This biases nothing, and keeps least squares solvable where one input repeats others.
_LEAST_RIDGE = 1e-6


@dataclass(frozen=True)
class ChosenTerms:
    """The degrees of a polynomial's terms, and their ridges."""

    degrees: Array
    #: For each term, the noise's standard deviation over the term's own. 0 leaves it free.
    ridges: Array


def choose_terms(
    x: Array, outputs: Array, walls: Array, enough: float, order: int, linear_in: Sequence[int] = ()
) -> ChosenTerms:
    """Choose terms for inputs `x` from -1 to 1, with cells of their own if that gains much.

    A mean squared error of `enough` needs no higher order. No term is of over the first degree in
    the inputs `linear_in` together.
    """
    plain, error = _search(x, outputs, walls[:0], enough, order, linear_in)
    if not len(walls) or error <= enough:
        return plain
    divided, smaller = _search(x, outputs, walls, enough, order, linear_in)
    return divided if smaller < _WORTH_CELLS * error else plain


def _search(
    x: Array, outputs: Array, walls: Array, enough: float, order: int, linear_in: Sequence[int]
) -> tuple[ChosenTerms, float]:
    """The best terms of any order up to `order`, and their squared left-out error."""
    from scipy.linalg import qr  # Predicting needs no SciPy.

    searched = int(np.clip(len(x) // 2, SEARCHED, 2 * SEARCHED))
    chosen = np.random.default_rng(0).permutation(len(x))[:searched]
    most = min(max(_TERMS, searched), int(_TERMS_A_POINT * len(x)))
    x, outputs = x[chosen], outputs[chosen]
    inputs = x.shape[1]
    linear = np.eye(inputs + 1, k=-1, dtype=np.uint8)
    if len(x) < inputs + SPARE_POINTS:
        return ChosenTerms(linear, np.append(0, np.full(inputs, 1e-3))), 0.0
    # Linear terms are free, so the search sees only what they can't explain.
    complement = qr(Terms(linear, walls)(x))[0][:, inputs + 1 :]
    likelihood = _MarginalLikelihood(complement, outputs)
    free = np.append(0, np.full(inputs, _LEAST_RIDGE))
    best, least = ChosenTerms(linear, free), likelihood.left_out_error(np.eye(complement.shape[1]))
    prior = _TermPrior(inputs, len(walls))
    degrees, factors = linear, prior.mean
    for reached in range(2, order + 2):  # The last round only sorts the same terms again.
        if least <= enough:
            break
        candidates = _grown(degrees, linear, len(walls), order)
        candidates = candidates[candidates[:, list(linear_in)].sum(axis=1) <= 1]
        if not len(candidates):
            break
        degrees = candidates[
            np.argsort(-prior.features(candidates) @ factors, kind="stable")[:most]
        ]
        features, columns = prior.features(degrees), complement.T @ Terms(degrees, walls)(x)
        factors = likelihood.improve(
            columns, features, factors, prior, 2 * _STEPS if reached == 2 else _STEPS
        )
        variances = np.exp(features @ factors)
        error = likelihood.left_out_error(_whitener(columns, variances))
        if error < _WORTHWHILE * least:
            kept = variances * len(x) > 1  # Even all points together can't feel the others.
            least = error
            best = ChosenTerms(
                np.concatenate([linear, degrees[kept]]), np.append(free, variances[kept] ** -0.5)
            )
        elif reached > 3:  # An odd order may add nothing where the next one does.
            break
    return best, least


def _grown(degrees: Array, linear: Array, cells: int, order: int) -> Array:
    """These terms, those of one degree more, and their copies in each cell; none of the linear."""
    known = np.concatenate([degrees, linear])
    known[:, -1] = 0
    rows = (known[:, None] + linear).view(f"V{linear.shape[1]}")  # As bytes, they sort far faster.
    grown = np.unique(rows).view(np.uint8).reshape(-1, linear.shape[1])
    orders = grown.sum(axis=1)
    grown, orders = grown[orders <= order], orders[orders <= order]
    step = np.eye(1, linear.shape[1], linear.shape[1] - 1, dtype=np.uint8)
    return np.concatenate(
        [grown[orders > 1], *(grown + step * cell for cell in range(1, cells + 1))]
    )


class _TermPrior:
    """The logarithm of a term's variance over the noise's is its features times the factors."""

    def __init__(self, inputs: int, cells: int) -> None:
        self._pairs = np.triu_indices(inputs, 1)
        self._cells = cells
        widths = [
            [10.0, 3.0, 1.0, 2.0],
            [3.0] * inputs,
            [1.0] * inputs,
            [1.5] * len(self._pairs[0]),
            [1.5] * inputs,
            [6.0, 2.0, *[2.0] * cells],
        ]
        self.precision = np.concatenate(widths) ** -2.0
        self.mean = np.zeros(len(self.precision))
        self.mean[:2] = 4, -3
        self.mean[-2 - cells] = -6

    def features(self, degrees: Array) -> Array:
        powers, cell = degrees[:, :-1].astype(float), degrees[:, -1]
        present, excess_order = powers > 0, powers.sum(axis=1) - 2
        first, second = self._pairs
        return np.column_stack(
            [
                np.ones(len(degrees)),
                excess_order,
                np.maximum(excess_order, 0) ** 2 / 4,
                present.sum(axis=1) - 1.5,
                powers,
                present,
                present[:, first] & present[:, second],
                powers > 1,
                cell > 0,
                (cell > 0) * excess_order,
                cell[:, None] == np.arange(1, self._cells + 1),
            ]
        )


class _MarginalLikelihood:
    """The outputs' marginal likelihood, with one noise level for all, at its best."""

    def __init__(self, complement: Array, outputs: Array) -> None:
        self._beyond = complement
        self._outputs = complement.T @ outputs
        self._weight = min(outputs.shape[1], _INDEPENDENT_OUTPUTS) / 2

    def left_out_error(self, whitener: Array) -> float:
        """The square of the mean error. In a mean of squares, one far corner would decide."""
        root = whitener @ self._beyond.T
        errors = root.T @ (whitener @ self._outputs) / (root**2).sum(axis=0)[:, None]
        return float(np.linalg.norm(errors, axis=1).mean() ** 2)

    def improve(
        self, columns: Array, features: Array, factors: Array, prior: _TermPrior, steps: int
    ) -> Array:
        """Better factors, by Fisher's scoring, with each step halved until it gains."""
        size = len(columns)

        def cost(factors: Array) -> tuple[float, Array]:
            whitener = _whitener(columns, np.exp(features @ factors))
            fit = (
                size * np.log(((whitener @ self._outputs) ** 2).sum())
                - 2 * np.log(whitener.diagonal()).sum()
            )
            return self._weight * fit + prior.precision @ (factors - prior.mean) ** 2 / 2, whitener

        now, whitener = cost(factors)
        for _ in range(steps):
            white, left = (
                whitener @ (columns * np.exp(features @ factors / 2)),
                whitener @ self._outputs,
            )
            overlaps = white.T @ white
            expected = overlaps.diagonal()
            found = ((white.T @ left) ** 2).sum(axis=1) * size / (left**2).sum()
            shared = features.T @ expected
            information = features.T @ (overlaps**2 @ features) - np.outer(shared, shared) / size
            step = np.linalg.solve(
                self._weight * information + np.diag(prior.precision),
                self._weight * features.T @ (found - expected)
                - prior.precision * (factors - prior.mean),
            )
            step /= max(1, np.abs(features @ step)[expected > 0.05].max(initial=0) / 4)
            for _ in range(4):
                after, moved = cost(factors + step)
                if after < now:
                    break
                step /= 2
            else:
                break
            factors, whitener, gain, now = factors + step, moved, now - after, after
            if gain < 1:
                break
        return factors


def _whitener(columns: Array, variances: Array) -> Array:
    """The inverse of the Cholesky factor of the outputs' covariance."""
    from scipy.linalg.lapack import dtrtri

    scaled = columns * np.sqrt(variances)
    covariance = scaled @ scaled.T
    covariance[np.diag_indices_from(covariance)] += 1 + 1e-13 * covariance.trace()
    return dtrtri(np.linalg.cholesky(covariance), lower=True)[0]
