"""How often two `std` hold the truth, for `emuherd.fit` on functions that are known exactly.

python benchmarks/error_bars.py [--seed 1]

Each function is fitted from random points and from a Latin hypercube of each size, with each kind
of model and with the default. It is tested at 500 fresh points of its region, and at those corners
of the box where it answers.
"""

import warnings
from itertools import product

import numpy as np
from harness import argument_parser, verdict
from scipy.stats import qmc

import emuherd

SIZES = (40, 100, 400)
MODELS = ("gaussian_process", "polynomial", None)
K = np.geomspace(0.001, 10, 200)[:, None]


def between(units, low, high):
    """The parameters, one to a row, at points of the unit cube."""
    return (low + units * np.subtract(high, low)).T


def broken_power_law(units):
    height, slope, knee = between(units, [1, 0.9, 0.01], [2, 1.1, 0.03])
    return (height * K**slope / (1 + (K / knee) ** 2) ** 1.6)[::8].T


def distance(units):
    matter, h, w0, wa = between(units, [0.1, 0.55, -1.5, -1], [0.5, 0.9, -0.5, 0.4])
    z = np.linspace(0, 3, 121)[:, None]
    dark = (1 - matter) * (1 + z) ** (3 * (1 + w0 + wa)) * np.exp(-3 * wa * z / (1 + z))
    return (np.cumsum((matter * (1 + z) ** 3 + dark) ** -0.5, axis=0)[3::12] / h).T


def matter_power(units):
    """Bardeen et al.'s (1986) transfer function, with a wiggle, at a given sigma8."""
    matter, baryons, h, ns, sigma8 = between(
        units, [0.1, 0.03, 0.5, 0.8, 0.6], [0.5, 0.07, 0.9, 1.2, 1]
    )
    q, x = K / (matter * h * np.exp(-baryons * (1 + np.sqrt(2 * h) / matter))), 8 * K
    power = K**ns * (np.log(1 + 2.34 * q) / q) ** 2
    power /= np.sqrt(1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4)
    power *= sigma8**2 / (power * (np.sin(x) - x * np.cos(x)) ** 2 / x**3).sum(axis=0)
    wiggle = np.sin(87 * K * np.sqrt(h) / matter**0.25) * np.exp(-((K / 0.15) ** 1.4))
    return (power * (1 + 0.4 * baryons / matter * wiggle))[::8].T


def noisy_power(units):
    exact = matter_power(units)
    return exact * np.random.default_rng(len(units)).normal(1, 0.01, exact.shape)


def borehole(units):
    """Water's flow through a borehole, a usual test of emulators."""
    low, high = (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045],
    )
    radius, reach, upper, head, lower, foot, length, conductivity = between(units, low, high)
    log = np.log(reach / radius)
    drag = 1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (head - foot) / (log * drag)


def schechter(units):
    density, knee = between(units, [1e-3, 1], [5e-3, 3])
    luminosity = np.geomspace(0.1, 5, 12)[:, None] / knee
    return (density * luminosity**-1.2 * np.exp(-luminosity) + 1e-4).T


def occupation(units):
    """The mean number of galaxies in a halo (Zheng et al. 2007), with smoothed steps."""
    low, high = [12, 0.3, 13, 0.7, 0.2, 0.5], [13, 0.8, 14.5, 1.4, 1.5, 1]
    least, width, one, slope, cut, most = between(units, low, high)
    mass = np.linspace(12.5, 15, 15)[:, None]
    satellites = 10 ** (slope * (mass - one)) * np.exp(-cut * 10 ** (least - mass))
    return (most / (1 + np.exp(-2.4 * (mass - least) / width)) * (1 + satellites)).T


def wing_weight(units):
    """A light aircraft's wing, another usual test."""
    low, high = (
        [150, 220, 6, -0.17, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 0.17, 45, 1, 0.18, 6, 2500, 0.08],
    )
    area, fuel, aspect, sweep, q, taper, thickness, load, gross, paint = between(units, low, high)
    shape = (aspect / np.cos(sweep) ** 2) ** 0.6 * (100 * thickness / np.cos(sweep)) ** -0.3
    loads = fuel**0.0035 * q**0.006 * taper**0.04 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loads + area * paint


#: Each with its number of parameters. The powers by which std widens were chosen on functions
#: like all but the last.
FUNCTIONS = {
    broken_power_law: 3,
    distance: 4,
    matter_power: 5,
    noisy_power: 5,
    borehole: 8,
    schechter: 2,
    occupation: 6,
    wing_weight: 10,
}


def trial(function, units, model, generator):
    """Percentages within two std inside and at the corners, and the median error over std there."""
    names = [f"p{n}" for n in range(units.shape[1])]
    columns, box = dict(zip(names, units.T, strict=True)), dict.fromkeys(names, (0, 1))
    with warnings.catch_warnings(action="ignore"):
        y = emuherd.fit(columns, function(units), ranges=box, model=model)["output"]
    corners = generator.permutation(list(product([0.0, 1.0], repeat=len(names))))[:256]
    ratios = []
    for places in (generator.random((500, len(names))), corners):
        places = places[y.space.allows(places)]
        batch = dict(zip(names, places.T, strict=True))
        errors = np.abs(y(batch) - function(places)) / y.std(batch) if len(places) else np.zeros(0)
        ratios.append(errors if errors.size else np.full(1, np.nan))
    coverage = [np.nan if np.isnan(r).all() else 100 * np.mean(r < 2) for r in ratios]
    return *coverage, np.median(ratios[1])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    generator = np.random.default_rng(parser.parse_args().seed)
    trials = {(model, size): [] for model in MODELS for size in SIZES}
    for (function, dimensions), size in product(FUNCTIONS.items(), SIZES):
        latin = qmc.LatinHypercube(dimensions, rng=generator).random(size)
        for units, model in product((latin, generator.random((size, dimensions))), MODELS):
            trials[model, size].append(row := trial(function, units, model, generator))
            print(f"{function.__name__:<18}{size:>4} {model or 'default':<18}", np.round(row, 2))
    for (model, size), rows in trials.items():
        inside, corners, ratios = np.transpose(rows)
        corners, label = corners[~np.isnan(corners)], f"{model or 'default'}, {size} points"
        met = (inside >= 90) & (inside <= 99)
        print(f"\n{label}: inside {inside.min():.0f} to {inside.max():.1f}%, median", end=" ")
        print(f"{np.median(inside):.1f}%; median error at corners {np.nanmedian(ratios):.2f} std")
        verdict("  fits with 90 to 99% inside", f"{met.sum()} of {len(met)}", "all", met.all())
        verdict(
            "  the lowest coverage at corners", f"{corners.min():.0f}%", "85%", corners.min() >= 85
        )


if __name__ == "__main__":
    main()
