"""The maps that `emuherd sky` wrote, against theory. Several folders are averaged, as seeds.

    python benchmarks/sky_maps.py PART FOLDER ...

convergence  The first bin's spectrum against Limber's integral over `mira-titan-nonlinear`.
shear        Its E modes against the convergence, and its B modes.
ksz          The spectrum against the Ostriker-Vishniac integral over the boxes' waves.
galaxies     Their spectrum, and that with the convergence, against CCL's with the measured bias.
lognormal    The skewness and the peaks beside those of a lognormal map. It needs GLASS.
redshifts    The promised errors, for sources from z = 0.1 to 4. It takes no folder, and 3 minutes.
steps        A layer's power against that with three times the steps, and against a TreePM run's.
             It takes no folder, and 5 minutes.
overhead     What a light cone of one box's worth of particles adds to a run. It takes no folder.

Files are read with healpy and astropy, and spectra are healpy's.
"""

import time
from itertools import pairwise
from pathlib import Path

from harness import argument_parser, verdict

# isort: split
import healpy
import numpy as np
import pyccl
from astropy.io import fits

from emuherd.jobs.simulations.pm import PmJob
from emuherd.jobs.sky.layers import ConeLayer
from emuherd.physics.names import MATTER_PARAMETERS
from emuherd.sky import statistics
from emuherd.sky.healpix import Sphere
from emuherd_worker import treepm
from emuherd_worker.lightcone.shells import LayerRun
from emuherd_worker.lightcone.tiling import slabs_of
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.sky import Sky
from tests.reference import FIDUCIAL
from tests.sky_layer import K, in_band, layer_spectra
from tests.sky_theory import SkyTheory

#: The redshift of the sources, the nside and the number of seeds.
CASES = [(0.1, 64, 6), (0.25, 64, 6), (0.45, 64, 6), (1, 32, 6), (2, 32, 4), (4, 32, 3)]


class Skies:
    """Folders that differ in their seeds alone."""

    def __init__(self, folders):
        self.folders, self.header = folders, fits.getheader(folders[0] / "kappa.fits", 1)
        self.theory = SkyTheory({name: self.header[name] for name in MATTER_PARAMETERS})
        self.nside, self.source = self.header["NSIDE"], self.header["ZSRC1"]
        self.ell = np.arange(self.header["ELLMAX1"] + 1)
        self.window = Sphere(self.nside).pixel_window(self.ell)
        edges = [
            edge for edge in (30, 60, 100, 150, 200, 300, 400, 550, 750) if edge < self.ell[-1]
        ]
        self.edges = np.array(
            [*edges[: None if edges[-1] < 0.9 * self.ell[-1] else -1], self.ell[-1]]
        )

    def maps(self, name, field=0):
        return [healpy.read_map(folder / f"{name}.fits", field, float) for folder in self.folders]

    def spectrum(self, maps, others=None):
        pairs = zip(maps, others or [None] * len(maps), strict=True)
        spectra = [healpy.anafast(*pair, lmax=self.ell[-1], iter=0) for pair in pairs]
        return np.mean(spectra, axis=0) / self.window

    def smooth(self, spectrum):
        """A theory's spectrum at every ell, from its values at a few."""
        nodes = np.geomspace(8, self.ell[-1], 60)
        return np.exp(np.interp(np.log(self.ell + 1e-9), np.log(nodes), np.log(spectrum(nodes))))

    def compare(self, what, measured, expected, aim, variance=None, edges=None):
        """Give each band's excess in percent. `variance` is that of one mode's power."""
        edges = self.edges if edges is None else edges
        found, wanted = (statistics.in_bands(each, edges) for each in (measured, expected))
        variance = statistics.in_bands(2 * expected**2 if variance is None else variance, edges)
        noise = np.sqrt(variance / np.diff(edges**2) / len(self.folders)) / wanted
        for band, excess, error in zip(pairwise(edges), found / wanted - 1, noise, strict=True):
            figure = f"{100 * excess:+.1f} ± {100 * error:.1f}%"
            verdict(
                f"{what}, ell {band[0]} to {band[1]}", figure, f"{aim}%", abs(excess) <= aim / 100
            )


def convergence(skies):
    expected = skies.smooth(lambda ell: skies.theory.convergence(ell, skies.source))
    skies.compare("Convergence", skies.spectrum(skies.maps("kappa")), expected, 5)


def shear(skies):
    (kappa, *_), (gamma, *_) = skies.maps("kappa"), skies.maps("shear", (0, 1))
    _, ee, bb, te, *_ = spectra = healpy.anafast([kappa, *gamma])[:, 2 : 2 * skies.nside]
    ell = np.arange(2, 2 * skies.nside)
    factor = (ell + 2) * (ell - 1) / (ell * (ell + 1))
    off = np.abs([ee / factor / spectra[0] - 1, te / np.sqrt(factor) / spectra[0] - 1]).max()
    verdict("E modes against the convergence, to 2 nside: worst", f"{off:.1e}", "0", off < 0.01)
    verdict("B modes over E modes: worst", f"{(bb / ee).max():.1e}", "0", (bb / ee).max() < 1e-4)


def ksz(skies):
    header, count = skies.header, skies.header["NLAYERS"]
    nearest = fits.getval(skies.folders[0] / "ksz.fits", "CHI_NEAR", 1)
    keys = {"far": "FAR", "box": "BOX", "particles": "NPART"}
    boxes = [
        {name: header[f"{key}{n}"] for name, key in keys.items()}
        | {"near": header.get(f"FAR{n + 1}", nearest)}
        for n in range(1, count + 1)
    ]
    measured = skies.spectrum(skies.maps("ksz"))
    linear = skies.smooth(lambda ell: skies.theory.ksz(ell, boxes))
    skies.compare("kSZ, linear", measured, linear, 20)
    nonlinear = skies.smooth(lambda ell: skies.theory.ksz(ell, boxes, nonlinear=True))
    skies.compare("kSZ, with nonlinear density", measured, nonlinear, 20)
    unbounded = [
        box | {"box": 20 * box["box"], "particles": 20 * box["particles"]} for box in boxes
    ]
    ell = np.array([100.0, 300.0])
    print(
        "The boxes' share at ell = 100 and 300:",
        skies.theory.ksz(ell, boxes) / skies.theory.ksz(ell, unbounded),
    )


def galaxies(skies):
    """The bias is measured against the matter's own shells, which `--shells` must have kept."""
    z_max, theory = fits.getval(skies.folders[0] / "galaxies.fits", "Z_MAX", 1), skies.theory
    contrasts, matters, shot_noise = [], [], []
    for folder in skies.folders:
        shells = [(fits.getheader(file, 1), file) for file in sorted(folder.glob("shells/*.fits"))]
        shells = [(h, file) for h, file in shells if z_max / 2 < h["Z_FAR"] <= z_max + 1e-6]
        volumes = [h["CHI_FAR"] ** 3 - h["CHI_NEAR"] ** 3 for h, _ in shells]
        matters.append(np.average([healpy.read_map(f, 0, float) for _, f in shells], 0, volumes))
        rows, z_min = fits.getdata(folder / "galaxies.fits"), shells[0][0]["Z_NEAR"]
        rows = rows[rows["Z_TRUE"] >= z_min]
        pixels = healpy.ang2pix(skies.nside, rows["RA"], rows["DEC"], lonlat=True)
        counts = np.bincount(pixels, minlength=12 * skies.nside**2)
        contrasts.append(counts / counts.mean() - 1)
        shot_noise.append(4 * np.pi / len(rows))
    lowest, highest = skies.header["ELLMIN1"], round(0.12 * theory.distance((z_min + z_max) / 2))
    edges, whole = np.geomspace(lowest, highest, 4).round().astype(int), np.array([lowest, highest])
    spectra = skies.spectrum(contrasts, matters), skies.spectrum(matters)
    (bias,) = np.divide(*(statistics.in_bands(each, whole) for each in spectra))
    print(f"{len(rows):,} galaxies from z = {z_min:.2f} to {z_max}, with a bias of {bias:.2f}.")

    a, k = np.linspace(1 / (1.05 + skies.source), 1, 30), np.geomspace(1e-4, 40, 400)
    powers = np.log([theory.power(k, 1 / own - 1) for own in a])
    power = pyccl.Pk2D(a_arr=a, lk_arr=np.log(k), pk_arr=powers)
    density, z = np.histogram(rows["Z_TRUE"], 30, (z_min, z_max))
    z, density = np.repeat(z, 2)[1:-1] + np.tile([1e-6, -1e-6], 30), np.repeat(density, 2)
    fine = np.linspace(z[0], z[-1], 600)
    dndz = fine, np.interp(fine, z, density)
    counts = pyccl.NumberCountsTracer(
        theory.ccl, has_rsd=False, dndz=dndz, bias=(fine, 0 * fine + bias)
    )
    lensing = pyccl.CMBLensingTracer(theory.ccl, z_source=skies.source)
    gg, gk, kk = (
        skies.smooth(lambda ell, pair=pair: theory.ccl.angular_cl(*pair, ell, p_of_k_a=power))
        for pair in ((counts, counts), (counts, lensing), (lensing, lensing))
    )
    skies.compare("The matter alone", spectra[1], gg / bias**2, 10, edges=edges)
    noise = np.mean(shot_noise) / skies.window
    measured = skies.spectrum(contrasts) - noise
    skies.compare("Galaxies", measured, gg, 10, 2 * (gg + noise) ** 2, edges)
    measured = skies.spectrum(contrasts, skies.maps("kappa"))
    skies.compare("Galaxies and convergence", measured, gk, 10, gk**2 + (gg + noise) * kk, edges)


def lognormal(skies):
    """GLASS draws a field of the map's own spectrum, with Hilbert et al.'s (2011) shift."""
    import glass

    (kappa, *_), sphere = skies.maps("kappa"), Sphere(skies.nside)
    spectrum = healpy.anafast(kappa - kappa.mean())
    fields = [glass.grf.Lognormal(glass.lognormal_shift_hilbert2011(skies.source))]
    gaussian = glass.solve_gaussian_spectra(fields, [spectrum])
    generator = np.random.default_rng(1)
    (drawn,) = glass.generate(fields, [gaussian[0].clip(0)], skies.nside, rng=generator)
    fwhm = 2 * healpy.nside2resol(skies.nside, arcmin=True)
    print(f"Smoothed by {fwhm:.0f} arcminutes. Peaks on the whole sky, by their heights in sigma:")
    for name, values in (("Light cone", kappa), ("Lognormal", drawn)):
        found = statistics.one_point(sphere, sphere.analyse(values), fwhm)
        peaks = (found.peaks * np.diff(statistics.PEAK_EDGES) * 41253).round()
        by_height = {
            f"{low} to {low + 1}": int(peaks[1 + 2 * low : 3 + 2 * low].sum()) for low in range(5)
        }
        print(f"{name}: std {values.std():.5f}, skewness {found.skewness:.3f}, {by_height}")


def redshifts():
    """The mean of some seeds, in the lower and the upper half of each promised range."""
    theory = SkyTheory(FIDUCIAL)
    for z, nside, seeds in CASES:
        skies = [Sky(FIDUCIAL, nside=nside, sources=z, seed=seed) for seed in range(seeds)]
        (promise,), ratios = skies[0].accuracy, []
        edges = np.geomspace(promise.ell_min, promise.ell_max, 3).round().astype(int)
        sphere = Sphere(nside, edges[-1])
        for sky in skies:
            alm = sphere.analyse(sky.simulate().kappa[0])
            ratios.append(statistics.band_powers(sphere, alm, alm, edges))
        ratios /= statistics.in_bands(theory.convergence(np.arange(edges[-1]), z), edges)
        means, errors = 100 * (ratios.mean(axis=0) - 1), 100 * ratios.std(0, ddof=1) / seeds**0.5
        for band, mean, error in zip(pairwise(edges), means, errors, strict=True):
            what = f"z = {z}, nside {nside}, {seeds} seeds, ell {band[0]} to {band[1]}"
            met = abs(mean) <= promise.percent
            verdict(what, f"{mean:+.0f} ± {error:.0f}%", f"{promise.percent}%", met)


def steps():
    """At the highest wavenumbers that a layer is asked for on its far side, and on its near one."""
    theory, particles = SkyTheory(FIDUCIAL), 80
    today = theory.power(K, 0, "linear_pk_cb")
    for spacing, z in (2.4, 0.45), (1.2, 0.2), (0.6, 0):
        own, finer = (layer_spectra(theory, particles, spacing, z, more) for more in (1, 3))
        box = {"particles": particles, "box": particles * spacing, "final_z": z}
        exact = treepm.simulate(FIDUCIAL, K, today, seed=1, **box).spectra
        for k in 0.7 / spacing, 1.4 / spacing:
            of_steps, of_mesh = (in_band(own, k) / in_band(each, k) - 1 for each in (finer, exact))
            what = f"{spacing} Mpc, z = {z}, k = {k:.2f}: TreePM {of_mesh:+.1%}, more steps"
            verdict(what, f"{of_steps:+.1%}", "2%", abs(of_steps) < 0.02)


def overhead():
    run, theory = PmJob(particles=128, mesh=256, box=1000), SkyTheory(FIDUCIAL)
    layer = ConeLayer(0, run.box * (3 / (4 * np.pi)) ** (1 / 3), run, 1)
    k, in_shells = np.geomspace(1e-3, 5, 200), []
    with open_device("cpu", 1) as device:
        cone = LayerRun(FIDUCIAL, layer, slabs_of(layer, np.random.default_rng(1)), 256, device)
        for _ in range(2):  # The first time, it may compile.
            start, in_shells = time.process_time(), 0
            state = cone.begin(k, theory.power(k, 0, "linear_pk_cb"), Phases(1))
            for _ in cone.evolve(state):
                before = time.process_time()
                list(cone.shells(state))
                in_shells += time.process_time() - before
            added = in_shells / (time.process_time() - start - in_shells)
    verdict(
        "What the cone adds to a run of 128^3, at nside 256", f"{added:.0%}", "50%", added < 0.5
    )


def main():
    parts = {part.__name__: part for part in (convergence, shear, ksz, galaxies, lognormal)}
    alone = {part.__name__: part for part in (redshifts, steps, overhead)}
    parser = argument_parser(__doc__)
    parser.add_argument("part", choices=[*parts, *alone])
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.part in alone:
        alone[options.part]()
    elif not options.folders:
        parser.error("give the folder of a sky")
    else:
        parts[options.part](Skies(options.folders))


if __name__ == "__main__":
    main()
