"""Put Cobaya YAMLs through `emuherd accelerate`, and test each chain against Cobaya's own `camb`.

python benchmarks/accelerate.py FOLDER YAML... [--packages-path DIR] [--samples 20]

Run it from the folder in which the YAMLs' paths hold. The test takes other samples than the
command's own check, and none of emuherd's code for CAMB. A campaign that is in FOLDER already goes
on from where it was, and its time then counts only the rest.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from harness import argument_parser, verdict

# isort: split
import numpy as np

from emuherd_coordinator.feedback.verifying import reweighted_shifts
from emuherd_coordinator.inference.chains import read_chain
from emuherd_coordinator.inference.cobaya_calls import calling_cobaya, open_model, read_yaml


def against_camb(campaign, count):
    """Return each sample's error of chi^2, each mean's shift in sigma, and CAMB's seconds a run."""
    chain = read_chain(campaign / "chains" / "analysis")
    model = open_model(read_yaml(campaign / "input.yaml"))
    sampled, derived = (
        model.parameterization.sampled_params(),
        model.parameterization.derived_params(),
    )
    weights = chain.columns["weight"]
    rows = np.random.default_rng(1).choice(len(weights), count, p=weights / weights.sum())
    names, started = chain.varying([*sampled, *derived]), time.process_time()
    differences, true = [], []
    for row in rows:
        values = {name: chain.columns[name][row] for name in sampled}
        with calling_cobaya():
            found = model.logposterior(values, as_dict=True)
        differences.append(found["logpost"] + chain.columns["minuslogpost"][row])
        true.append([(values | found["derived"])[name] for name in names])
    seconds = (time.process_time() - started) / count
    emulated = np.column_stack([chain.columns[name][rows] for name in names])
    shifts, _ = reweighted_shifts(emulated, np.array(true), np.exp(differences))
    return 2 * np.array(differences), shifts / [chain.moments(name)[1] for name in names], seconds


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("analyses", type=Path, nargs="+")
    parser.add_argument("--packages-path")
    parser.add_argument("--samples", type=int, default=20)
    options = parser.parse_args()
    packages = ["--packages-path", options.packages_path] if options.packages_path else []
    for analysis in options.analyses:
        campaign, started = options.folder / analysis.stem, time.monotonic()
        command = ["-m", "emuherd_coordinator", "accelerate", analysis, campaign, *packages]
        subprocess.run([sys.executable, *command], check=True)
        minutes = (time.monotonic() - started) / 60
        report = json.loads((campaign / "verification.json").read_text())
        errors, shifts, seconds = against_camb(campaign, options.samples)
        print(f"{analysis.name}: {minutes:.1f} minutes, and CAMB takes {seconds:.1f} s a run")
        rms, shift, runs = np.sqrt(np.mean(errors**2)), np.abs(shifts).max(), report["camb_runs"]
        verdict("CAMB runs", str(runs), "300", runs <= 300)
        verdict("The rms error of chi^2", f"{rms:.3f}", "0.1", rms <= 0.1)
        verdict("The largest shift of a mean, in sigma", f"{shift:.3f}", "0.05", shift <= 0.05)


if __name__ == "__main__":
    main()
