"""In the process that tests a GPU, have the processor stand in for it."""

import sys
from contextlib import nullcontext

if "emuherd_worker.execution.gpu_probe" in sys.orig_argv:
    from emuherd_worker.nbody.devices import cpu, opening

    opening.open_gpu = lambda threads: nullcontext(cpu.Cpu(threads))
