"""Adaptive importance sampling that spends evaluations only until the tolerance is met."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, logsumexp, softmax
from trialfuse.engines.density import Evidence, Request
from trialfuse.engines.proposal import Proposal, fit_proposal, guarded_normal
from trialfuse.engines.weights import effective_size, pareto_k, resample
from trialfuse.engines.whitened import Whitened

_TASK = "Importance sampling"
_FIRST = 32  # evaluations; enough for a density that proves to be nearly normal
_FEWEST_OTHERWISE = 256
_BATCH = 4096
_BUDGET = 2**17
_NEARLY_NORMAL = 0.1  # misfit up to which the first few are believed, and draws may be normal
_GOOD_FIT = 0.25  # misfit up to which a proposal is kept, whatever its Pareto k
_WORST_K = 0.7
_LEAST_ESS = 100


@dataclass(frozen=True)
class _Sample:
    """Mirrored pairs of draws from one proposal."""

    points: Floats
    log_density: Floats
    log_weights: Floats
    controls: Floats  # the weights that the points would have if the density were the core

    def joined(self, other: "_Sample") -> "_Sample":
        return _Sample(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.log_density, other.log_density]),
            np.concatenate([self.log_weights, other.log_weights]),
            np.concatenate([self.controls, other.controls]),
        )

    @cached_property
    def weights(self) -> Floats:
        return softmax(self.log_weights)

    @cached_property
    def residuals(self) -> Floats:
        return self.weights - self.controls / self.controls.sum()

    @cached_property
    def misfit(self) -> float:
        """Roughly the standard deviation of the log ratio between the density and the core."""
        return float(np.sqrt(len(self.points) * (self.residuals @ self.residuals)))

    @cached_property
    def pareto_k(self) -> float:
        return pareto_k(self.weights)

    @cached_property
    def estimate(self) -> tuple[float, float]:
        """The log integral and its standard error.

        The controls have a known mean of one. Where the density resembles the core, dividing
        by their sample mean cancels nearly all the noise that the guard brings.
        """
        count = len(self.points)
        log_total = float(logsumexp(self.log_weights))
        plain, controlled = _error(self.weights - 1 / count), _error(self.residuals)
        divisor = self.controls.sum() if controlled < plain else count
        error = min(plain, controlled)
        if count < _FEWEST_OTHERWISE:
            # So few pairs seldom reach the tails. This is the error that skewness would cause.
            error = max(error, 3.5 * self.misfit**2 / count**0.5)
        return log_total - float(np.log(divisor)), error

    def reliable(self, tolerance: float) -> bool:
        """Whether the standard error can be believed, or unseen weights may outweigh it."""
        if len(self.points) < _FEWEST_OTHERWISE:
            return self.misfit <= _NEARLY_NORMAL
        if self.misfit <= _GOOD_FIT:
            return True
        if effective_size(self.weights) < _LEAST_ESS:
            return False
        # A heavy tail is harmless while even its largest weight is negligible.
        return self.pareto_k <= _WORST_K or self.weights.max() <= tolerance / 4


def importance(target: Whitened, request: Request, fitted: Proposal | None = None) -> Evidence:
    """Start from the normal approximation, or from a proposal already `fitted` to the density.

    A proposal is kept while it promises to finish soon, and otherwise refitted. Only draws made
    after the last fit count: scoring draws by a proposal fitted to them biases the result.
    """
    normal = guarded_normal(target.size)
    proposal = fitted or normal
    budget = target.evaluations + max(_BUDGET, 16 * request.draws)
    budget = int(min(budget, target.most_evaluations - 2))  # draws come in pairs
    first = _FEWEST_OTHERWISE if fitted else _FIRST * (2 if request.draws else 1)
    sample = _draw(target, proposal, first, request.rng, budget)
    past: list[tuple[Proposal, _Sample]] = []
    while True:
        count, left = len(sample.points), budget - target.evaluations
        log_value, error = sample.estimate
        effective, reliable = effective_size(sample.weights), sample.reliable(request.tolerance)
        normal_will_do = proposal is normal and sample.misfit <= _NEARLY_NORMAL
        growth = max(
            (error / request.tolerance) ** 2, 0 if normal_will_do else request.draws / effective
        )
        if (reliable and growth <= 1) or left <= 0:
            break
        if count < _FEWEST_OTHERWISE and not reliable:
            more = _FEWEST_OTHERWISE - count
        elif left < 4 * count or (reliable and (growth <= 3 or sample.misfit <= _GOOD_FIT)):
            more = min(int(count * np.clip(1.2 * growth - 1, 0.5, 3)), left)
        elif count < 8 * target.size:  # too few to fit a proposal to
            more = count
        else:
            past.append((proposal, sample))
            proposal = _refit(past)
            sample = _draw(target, proposal, 2 * count, request.rng, budget)
            continue
        sample = sample.joined(_draw(target, proposal, more, request.rng, budget))
    if target.evaluations > _BATCH:
        progress.advance(_TASK, budget, budget)
    if normal_will_do:
        kept: Floats = _shift(sample) + request.rng.standard_normal((request.draws, target.size))
    else:
        kept = resample(sample.points, sample.weights, request.draws, request.rng)
    diagnostics = {
        "pareto_k": sample.pareto_k,
        "ess": float(max(request.draws, effective)) if normal_will_do else effective,
        "reliable": float(reliable),
    }
    return Evidence(log_value, error, "importance", kept[None], diagnostics)


def _draw(
    target: Whitened, proposal: Proposal, count: int, rng: np.random.Generator, budget: int
) -> _Sample:
    points = proposal.draw(rng, (count + 1) // 2)
    log_density, log_weights, controls = (np.empty(len(points)) for _ in range(3))
    for begin in range(0, len(points), _BATCH):
        batch = slice(begin, begin + _BATCH)
        terms = proposal.log_terms(points[batch])
        log_proposal = logsumexp(terms, axis=0)
        log_density[batch] = target.log_density(points[batch])
        log_weights[batch] = log_density[batch] - log_proposal
        controls[batch] = np.exp(terms[:-1] - log_proposal).sum(axis=0) / proposal.shares[:-1].sum()
        if _BATCH < target.evaluations < budget:
            progress.advance(_TASK, target.evaluations, budget)
    return _Sample(points, log_density, log_weights, controls)


def _error(deviations: Floats) -> float:
    """The standard error of a sum whose independent units are neighbouring pairs."""
    pairs = deviations[::2] + deviations[1::2]
    return float(np.sqrt(pairs @ pairs * len(pairs) / (len(pairs) - 1)))


def _refit(past: list[tuple[Proposal, _Sample]]) -> Proposal:
    """Fit all draws so far, weighed against the mixture of the proposals that made them.

    The largest weights are clipped, so that a few lucky points cannot drag the fit to themselves.
    """
    points = np.concatenate([sample.points for _, sample in past])
    log_density = np.concatenate([sample.log_density for _, sample in past])
    sources = [proposal.log_density(points) + np.log(len(s.points)) for proposal, s in past]
    log_weights = log_density - logsumexp(np.array(sources), axis=0)
    clipped = int(np.sqrt(np.isfinite(log_weights).sum() * points.shape[1]) / 40)
    weights = softmax(np.minimum(log_weights, np.sort(log_weights)[-clipped - 1]))
    return fit_proposal(points, weights, effective_size(weights) / 2)  # points come in pairs


def _shift(sample: _Sample) -> Floats:
    """The density's mean, shrunk towards the mode as far as the estimate is noisy."""
    count, size = sample.points.shape
    return sample.residuals @ sample.points * count / (count + 4 * size)
