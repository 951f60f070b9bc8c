"""Checking a screen against the rows, and correcting its posterior."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, logsumexp, softmax
from trialfuse.models.cost import fit_seconds
from trialfuse.models.regression import Regression
from trialfuse.models.search.chains import Sample
from trialfuse.models.search.screen import Screen

_FIRST_REFITS, _ENOUGH_TO_REGRESS = 6, 40
_SECONDS = 2.0


@dataclass(frozen=True)
class Refits:
    sample: Sample  # corrected
    count: int
    mean_error: float  # of the screen's log evidence
    shift: float  # how far the corrections moved the posterior, in total variation


def _usual_changes(sample: Sample, known: Ints, changes: Floats) -> tuple[float, Floats]:
    """What better evidences change, judging by the `known` subsets: a constant, and by term."""
    weights = np.maximum(sample.weights[known], 1e-300)
    by_term = np.zeros(sample.states.shape[1])
    if sample.error == 0 or len(known) < _ENOUGH_TO_REGRESS:
        trust = softmax(np.log(weights) + np.minimum(changes - changes[0], 0.0))
        return float(trust @ changes), by_term
    states, seen = sample.states[known], sample.states[known].any(axis=0)
    features = np.column_stack([states[:, seen], states.sum(axis=1)]) * 1.0
    features -= features.mean(axis=0)
    excess = changes - np.median(changes)
    excess = np.clip(excess, *np.array([-8.0, 8.0]) * np.median(np.abs(excess)))
    gram = features.T @ features + np.eye(features.shape[1])
    slopes = np.linalg.solve(gram, features.T @ excess)
    by_term[seen] = slopes[:-1]
    by_term += slopes[-1]
    return float(np.median(changes - states @ by_term)), by_term


def corrected(sample: Sample, known: Ints, log_evidence: Floats) -> Sample:
    """The sample with better evidences for some subsets, and the rest moved alike."""
    changes = log_evidence - sample.log_evidence[known]
    constant, by_term = _usual_changes(sample, known, changes)
    change = constant + sample.states @ by_term
    change[known] = changes
    with np.errstate(divide="ignore"):
        log_weights = np.log(sample.weights) + change
    weights = softmax(log_weights)
    return replace(
        sample,
        log_evidence=sample.log_evidence + change,
        weights=weights,
        inclusion=np.clip(sample.inclusion + (weights - sample.weights) @ sample.states, 0.0, 1.0),
        log_total=sample.log_total + float(logsumexp(log_weights)),
    )


def _order(screen: Screen, sample: Sample) -> Ints:
    """The likeliest first. Of sampled subsets, draws show the screen's error better."""
    keys = sample.log_evidence + screen.space.log_prior(sample.states)
    if sample.error:
        best = keys.argmax()
        keys = np.log(sample.weights + 1e-300) + np.random.default_rng(0).gumbel(size=len(keys))
        keys[best] = np.inf
    return np.argsort(-keys, kind="stable")


def refit(
    regression: Regression, screen: Screen, sample: Sample, tolerance: float, most: int
) -> Refits:
    """Fit subsets until the screen's error on the rest cannot matter, or the time is spent."""
    listed, order = sample.error == 0, _order(screen, sample)
    each = fit_seconds(regression, screen.space.column_masks(sample.states[order[:1]]).sum())
    order = order[: int(np.clip(_SECONDS / each, _FIRST_REFITS, most))]
    exact, done, better, risk = np.empty(0), 0, sample, np.inf
    first = _FIRST_REFITS if regression.rows.count < 30_000 else 3  # its error falls with the rows
    while risk > tolerance and done < len(order):
        batch = order[done : done + min(max(first, done), 256)]
        columns = screen.space.columns(sample.states[batch])
        fits = regression.fit(columns, screen.fit(columns).means, 1e-3 if listed else 1e-2)
        exact, done = np.append(exact, fits.log_evidence), done + len(batch)
        known, surprises = order[:done], fits.log_evidence - better.log_evidence[batch]
        better = corrected(sample, known, exact)
        changes = exact - sample.log_evidence[known]
        errors = changes - changes[better.weights[known].argmax()]
        rest = 1.0 - min(better.weights[known].sum(), sample.weights[known].sum())
        # The latest subsets lie about as far from the screen's centre as the rest do.
        latest = errors[-len(batch) :]
        if listed:  # bounds the total variation
            risk = 3.0 * rest * np.expm1(min(max(np.abs(latest).mean(), latest.max()), 30.0))
        else:  # an inclusion probability moves by a quarter of its own term's share of the error
            risk = rest * min(np.abs(surprises - np.median(surprises)).mean(), 4.0) / 8
        progress.advance("Fitting subsets", min(1.0, tolerance / max(risk, 1e-9)), 1)
    progress.advance("Fitting subsets", 1, 1)

    moves = better.weights - sample.weights
    if not listed:  # reweighting the seldom visited adds noise of its own
        noise = (moves**2 * (sample.weights < 0.003)) @ (sample.states - better.inclusion) ** 2
        better = replace(better, error=float(np.sqrt(sample.error**2 + noise.max())))
    mean_error = float(np.average(np.abs(errors), weights=better.weights[known] + 1e-300))
    return Refits(better, done, mean_error, float(np.abs(moves).sum() / 2))
