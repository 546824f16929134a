"""Time PySCo's steps over a run to z = 0, on one core. nbody.py runs this in PySCo's Python."""

import argparse
import json
import sys
import time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="with the linear spectrum, as pk.dat")
    parser.add_argument("box", type=float, help="its side, in Mpc/h")
    options = parser.parse_args()
    folder, box = options.folder, options.box

    import pysco  # Only PySCo's own Python has it, and --help should work in any.

    integration, seconds = sys.modules["integration"], []
    integrate = integration.integrate

    def timed(*arguments):
        started = time.perf_counter()
        result = integrate(*arguments)
        seconds.append(time.perf_counter() - started)
        return result

    integration.integrate = timed
    settings = {
        "nthreads": 1, "theory": "newton", "H0": 71, "Om_m": 0.2648, "T_cmb": 2.7255,
        "N_eff": 3.044, "w0": -1.0, "wa": 0.0, "boxlen": box, "ncoarse": 8, "npart": 128**3,
        "z_start": 19, "seed": 1, "position_ICS": "center", "fixed_ICS": True, "paired_ICS": False,
        "dealiased_ICS": False, "power_spectrum_file": f"{folder}/pk.dat",
        "initial_conditions": "2LPT", "base": folder, "output_snapshot_format": "HDF5",
        "z_out": "[0]", "save_power_spectrum": "no", "integrator": "leapfrog",
        "mass_scheme": "CIC", "n_reorder": 50, "Courant_factor": 1.0, "max_aexp_stepping": 10,
        "linear_newton_solver": "fft", "gradient_stencil_order": 2, "verbose": 0,
    }  # fmt: skip
    pysco.run(settings)
    warm = seconds[1:]  # The first step includes compiling.
    print(json.dumps({"step": sum(warm) / len(warm), "steps": len(seconds)}))


if __name__ == "__main__":
    main()
