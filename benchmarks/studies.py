"""Time the batched networks and Gaussian processes against loops, in CPU seconds on one thread.

    python benchmarks/studies.py [--workspace DIR]

The data is simulated, unless a workspace is given: then the Gaussian processes fit its series.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from wardcast.core.formatting import format_table
from wardcast.models.contract import Floats
from wardcast.models.papers.distributed_lag import dliml, dliml_network
from wardcast.models.papers.gaussian_process import gp, gp_kernel, gp_mean
from wardcast.models.papers.regression import Sample
from wardcast.studies.dataset import read_observations
from wardcast.warehouse.workspace import Workspace

REPEATS, SERIES = 500, 200
DAYS, AHEAD = np.arange(1.0 - gp.WINDOW, 1), np.arange(1.0, 6)


def time_call[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def time_networks() -> tuple[object, ...]:
    """Tune and train every repeat, together and then one at a time."""
    x = np.random.default_rng(0).normal(size=(49, 21))
    samples = [Sample(x[:, :20], 0.7 * x[:, 3] + 0.7 * x[:, 20])]

    def train_networks(repeats: int, seed: int) -> None:
        dliml_network.train_networks(samples, dliml.DEFAULT_BUDGET._replace(repeats=repeats), seed)

    train_networks(1, 0)
    batch, _ = time_call(lambda: train_networks(REPEATS, 0))
    loop = sum(time_call(partial(train_networks, 1, seed))[0] for seed in range(REPEATS))
    return f"{REPEATS} networks", batch, loop, loop / batch, None, None


def time_gaussian_processes(kernel: gp_kernel.Kernel, windows: Floats) -> tuple[object, ...]:
    """Fit and predict the same residuals. scikit-learn runs its default search, on a scale of 1."""
    residuals = windows - gp_mean.fit_curves("logistic", DAYS, windows).evaluate_curves(DAYS)

    def fit_batch(rows: Floats) -> Floats:
        hyperparameters = gp_kernel.fit_hyperparameters(kernel, DAYS, rows)
        return gp_kernel.compute_posterior(
            kernel, hyperparameters, DAYS, rows, AHEAD
        ).log_likelihood

    def fit_sklearn(row: Floats) -> float:
        shape = RBF(5.0) if kernel == "squared-exponential" else Matern(5.0, nu=2.5)
        scale = np.sqrt(np.mean(row**2))
        model = GaussianProcessRegressor(ConstantKernel() * shape + WhiteKernel(0.1))
        model.fit(DAYS[:, None], row / scale).predict(AHEAD[:, None], return_std=True)
        return float(model.log_marginal_likelihood_value_ - len(row) * np.log(scale))

    fit_batch(residuals[:2]), fit_sklearn(residuals[0])
    batch, batch_likelihood = time_call(lambda: fit_batch(residuals))
    loop, loop_likelihood = time_call(lambda: [fit_sklearn(row) for row in residuals])
    name = f"{len(windows)} GPs, {kernel}"
    return (
        name,
        batch,
        loop,
        loop / batch,
        float(batch_likelihood.mean()),
        float(np.mean(loop_likelihood)),
    )


def simulate_windows() -> Floats:
    random = np.random.default_rng(0)
    height, peak, width = random.uniform((50, -40, 10), (2000, 20, 40), (SERIES, 3)).T[..., None]
    random_walk = np.exp(random.normal(0, 0.03, (SERIES, len(DAYS))).cumsum(axis=1))
    return random.poisson(10 + random_walk * height * np.exp(-(((DAYS - peak) / width) ** 2))) * 1.0


def read_windows(root: Path) -> Floats:
    """Return stretches of consecutive days, taken evenly from all the workspace's series."""
    windows = []
    for rows in read_observations(Workspace.from_root(root)).partition_by("metric", "location"):
        for part in rows.iter_slices(gp.WINDOW):
            dates, values = part["date"].to_numpy(), part["value"].to_numpy()
            if len(part) == gp.WINDOW == np.ptp(dates).astype(int) + 1 and np.ptp(values):
                windows.append(values)
    if len(windows) < SERIES:
        raise SystemExit(f"{root} has {len(windows)} daily stretches, and {SERIES} are needed")
    return np.array(windows)[np.linspace(0, len(windows) - 1, SERIES).astype(int)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path)
    root = parser.parse_args().workspace
    windows = read_windows(root) if root else simulate_windows()
    warnings.simplefilter("ignore", ConvergenceWarning)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rows = [
            *(time_gaussian_processes(kernel, windows) for kernel in gp_kernel.KERNELS),
            time_networks(),
        ]
    columns = ["work", "batch", "loop", "times faster", "mean log likelihood", "the loop's"]
    print(format_table(columns, rows))


if __name__ == "__main__":
    main()
