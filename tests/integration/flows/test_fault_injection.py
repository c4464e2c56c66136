import subprocess
import sys

from support.common import ROOT


def test_run_recovers_from_kills_and_full_disk(prefect_api):
    command = [
        sys.executable,
        ROOT / "benchmarks/fault_injection.py",
        "--kills",
        "1",
        "--free-kb",
        "500",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "500 kB free: before: wardcast:" in result.stdout
