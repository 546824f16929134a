import subprocess
import sys
from pathlib import Path


def test_a_file_past_its_limit_is_refused_by_name_under_a_memory_cap(tmp_path):
    command = [sys.executable, "-m", "tests.limits", tmp_path]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    reasons = ["over 200 MB", "over 2 GB", "over 2 GB", "over 1 GiB", "over 1 MB", "not valid TOML"]
    for line, reason in zip(printed.splitlines(), reasons, strict=True):
        assert reason in line
