"""A batch of zero-mean Gaussian processes in gpytorch, and the search for their parameters.

    cov(r(x), r(x')) = amplitude² · R(|x - x'| / length) + noise² · [x = x']

R is squared-exponential or Matérn 5/2. All B series of a batch are observed on the same N days.
"""

from threading import Lock
from typing import Any, Literal, NamedTuple

import gpytorch
import numpy as np
import torch

from wardcast.models.contract import Floats

type Kernel = Literal["squared-exponential", "matern-5/2"]
KERNELS: tuple[Kernel, ...] = ("squared-exponential", "matern-5/2")

LENGTHS = np.geomspace(0.5, 300, 32)
# Noise variance over amplitude².
RATIOS = np.geomspace(1e-6, 1e3, 64)

# gpytorch changes process-wide settings during computation, so calls are serialized.
_GPYTORCH_LOCK = Lock()


class Hyperparameters(NamedTuple):
    amplitude: Floats  # (B,)
    length: Floats  # (B,)
    noise: Floats  # (B,)


class Posterior(NamedTuple):
    mean: Floats  # (B, H)
    variance: Floats  # (B, H) of an observation, so with the noise
    log_likelihood: Floats  # (B,) marginal, of the training values


class _Process(gpytorch.models.ExactGP):  # type: ignore[misc]
    def __init__(self, kernel: Kernel, days: Floats, values: Floats) -> None:
        batch = torch.Size([len(values)])
        likelihood = gpytorch.likelihoods.GaussianLikelihood(
            batch_shape=batch, noise_constraint=gpytorch.constraints.Positive()
        )
        super().__init__(_build_inputs(days, len(values)), torch.tensor(values), likelihood)
        self.covariance = gpytorch.kernels.ScaleKernel(
            _build_kernel(kernel, batch), batch_shape=batch
        )

    def forward(self, days: torch.Tensor) -> Any:
        zero = torch.zeros_like(days[..., 0])
        return gpytorch.distributions.MultivariateNormal(zero, self.covariance(days))


def fit_hyperparameters(kernel: Kernel, days: Floats, residuals: Floats) -> Hyperparameters:
    """Maximise the marginal likelihood of (B, N) `residuals` on `days` under `kernel`.

    With R = U Λ U', z = U'r and ρ = noise² / amplitude², the optimal amplitude² is
    mean(z² / (λ + ρ)), and -2 log likelihood is N log(amplitude²) + Σ log(λ + ρ) plus a constant.
    One decomposition per length therefore covers every series and ρ, and a full grid search costs
    less than a few gradient steps. Parabolic interpolation refines the optimum.
    """
    eigenvalues, vectors = _decompose_correlation(kernel, days, LENGTHS)
    _, deviance = _find_grid_minimum(_compute_deviance(eigenvalues, residuals @ vectors), RATIOS)
    length, _ = _find_grid_minimum(deviance.T, LENGTHS)

    eigenvalues, vectors = _decompose_correlation(kernel, days, length)
    rotated = residuals[:, None] @ vectors
    ratio, _ = _find_grid_minimum(_compute_deviance(eigenvalues, rotated)[:, 0], RATIOS)
    variance = np.mean(rotated[:, 0] ** 2 / (eigenvalues + ratio[:, None]), axis=1)
    return Hyperparameters(np.sqrt(variance), length, np.sqrt(variance * ratio))


def compute_posterior(
    kernel: Kernel,
    hyperparameters: Hyperparameters,
    days: Floats,
    residuals: Floats,
    future_days: Floats,
) -> Posterior:
    """Return the posterior predictive distribution.

    Args:
        kernel: The correlation function.
        hyperparameters: The kernel and noise parameters of each series.
        days: (N,) The training inputs.
        residuals: (B, N) The training targets.
        future_days: (H,) The inputs to predict at.
    """
    # gpytorch's floors and jitter are absolute, so each series is put on a scale of 1.
    scale = np.hypot(hyperparameters.amplitude, hyperparameters.noise)[:, None]
    with _GPYTORCH_LOCK, torch.no_grad():
        process = _Process(kernel, days, residuals / scale).double()
        process.covariance.outputscale = torch.tensor(
            (hyperparameters.amplitude / scale[:, 0]) ** 2
        )
        process.covariance.base_kernel.lengthscale = torch.tensor(
            hyperparameters.length[:, None, None]
        )
        process.likelihood.noise = torch.tensor((hyperparameters.noise[:, None] / scale) ** 2)
        prior = process.likelihood(process(*process.train_inputs))
        log_likelihood = prior.log_prob(process.train_targets).numpy()
        predicted = process.likelihood(process.eval()(_build_inputs(future_days, len(residuals))))
        mean, variance = predicted.mean.numpy(), predicted.variance.numpy()
    log_likelihood -= len(days) * np.log(scale[:, 0])
    return Posterior(mean * scale, variance * scale**2, log_likelihood)


def _build_kernel(kernel: Kernel, batch: torch.Size) -> Any:
    if kernel == "squared-exponential":
        return gpytorch.kernels.RBFKernel(batch_shape=batch)
    return gpytorch.kernels.MaternKernel(nu=2.5, batch_shape=batch)


def _build_inputs(days: Floats, count: int) -> torch.Tensor:
    return torch.tensor(days)[:, None].expand(count, -1, -1)


def _decompose_correlation(kernel: Kernel, days: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """Return the (L, N) eigenvalues and (L, N, N) eigenvectors of R at each length."""
    with _GPYTORCH_LOCK, torch.no_grad():
        correlation = _build_kernel(kernel, torch.Size([len(lengths)])).double()
        correlation.lengthscale = torch.tensor(lengths[:, None, None])
        matrices = correlation(_build_inputs(days, len(lengths))).to_dense()
    eigenvalues, vectors = torch.linalg.eigh(matrices)
    return eigenvalues.clamp(min=0).numpy(), vectors.numpy()


def _compute_deviance(eigenvalues: Floats, rotated: Floats) -> Floats:
    """Return (L, B, ratios) -2 log likelihood, less a constant, for (L, B, N) values of z."""
    variances = eigenvalues[:, :, None] + RATIOS
    fit = rotated.shape[-1] * np.log(rotated**2 @ (1 / variances))
    return np.asarray(fit + np.log(variances).sum(axis=1, keepdims=True))


def _find_grid_minimum(values: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """Return the minimizer and minimum of `values` along the last axis, over a geometric `grid`.

    Both are refined by a parabola through the lowest point and its neighbours.
    """
    argmin = values.argmin(axis=-1, keepdims=True)
    middle = argmin.clip(1, len(grid) - 2)
    left, centre, right = (np.take_along_axis(values, middle + i, -1) for i in (-1, 0, 1))
    slope, curvature = (right - left) / 2, left - 2 * centre + right
    is_between = (argmin == middle) & (curvature > 0)
    offset = np.where(is_between, -slope / np.where(is_between, curvature, 1), argmin - middle)
    minimizer = grid[middle] * (grid[1] / grid[0]) ** offset
    return minimizer[..., 0], (centre + slope * offset + curvature * offset**2 / 2)[..., 0]
