import subprocess
import sys


def test_backtest_has_no_side_effects(tmp_path):
    script = """
import os, sys, numpy as np, polars as pl, torch, wardcast, psutil
from datetime import date
from threadpoolctl import threadpool_info, threadpool_limits
threadpool_limits(2); torch.set_num_threads(2)
limits = lambda: {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
before, environment = limits(), dict(os.environ)
days = pl.date_range(date(2024, 1, 1), date(2024, 3, 1), eager=True)
table = pl.DataFrame({"date": days, "beds": np.random.default_rng(0).poisson(50, len(days))})
wardcast.backtest(table, ["2024-02-10", "2024-02-20"], models=["ensemble", "network"]).scores()
assert before.items() <= limits().items() and torch.get_num_threads() == 2
assert "prefect" not in sys.modules and not psutil.Process().children()
assert {key: os.environ[key] for key in environment} == environment
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())
