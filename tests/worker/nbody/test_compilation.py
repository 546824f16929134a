import os
import subprocess
import sys

PROGRAM = """
from emuherd_worker.nbody.compilation import kernel

@kernel
def double(x):
    return 2 * x

assert double(2) == 4
print(len(double.stats.cache_hits))
"""


def test_unlike_processors_share_no_file_of_the_cache(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def cache_hits(**processor):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | processor
        command = [sys.executable, tmp_path / "program.py"]
        return int(subprocess.check_output(command, env=environment))

    assert [cache_hits(), cache_hits(NUMBA_CPU_NAME="generic"), cache_hits()] == [0, 0, 1]
    assert len(list((tmp_path / "cache").rglob("program.*.nbi"))) == 2
