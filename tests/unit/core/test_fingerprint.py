import shutil
import subprocess
import sys

from support.common import ROOT


def test_get_code_version_covers_subpackages_and_weights(tmp_path):
    shutil.copytree(ROOT / "src" / "wardcast", package := tmp_path / "wardcast")
    for name in ("models", "expectations"):
        shutil.copytree(ROOT / name, package / name)

    def read_code_version():
        script = "from wardcast.core.fingerprint import *; print(get_code_version())"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    versions = [read_code_version()]
    for name in ("papers/distributed_lag/dlm.py", "pretrained/more.safetensors"):
        with (package / "models" / name).open("a") as file:
            file.write("#")
        versions.append(read_code_version())
    assert len(set(versions)) == 3
