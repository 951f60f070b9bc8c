"""Checking a screen against the rows, and correcting its posterior."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, Mask, logsumexp, softmax, systematic_sample
from trialfuse.models.cost import fit_seconds
from trialfuse.models.regression import Regression
from trialfuse.models.search.chains import Sample
from trialfuse.models.search.screen import Screen

_FIRST_REFITS, _ENOUGH_TO_REGRESS = 6, 40
_MOST_SLOPES = 250
_LEVEL = 100.0  # the prior variance of the mean change, beside a noise of one
_TERM_VARIANCES = np.array([0.0, 0.01, 0.1, 1.0, 10.0])


class Limit(NamedTuple):
    subsets: int
    seconds: float  # see `cost`


@dataclass(frozen=True)
class Refits:
    sample: Sample  # corrected
    fitted: Ints  # its subsets whose evidences are now exact
    mean_error: float  # of the screen's log evidence
    shift: float  # how far the corrections moved the posterior, in total variation


def _features(screen: Screen, sample: Sample) -> Floats:
    """(subsets, features): the smooth summaries on which most of a screen's error depends."""
    typical = sample.states[systematic_sample(sample.weights, 8)]
    mains = sample.states[:, : screen.space.main_count].sum(axis=1)
    plain = np.array([mains, sample.log_evidence, *screen.distances(sample.states, typical)])
    plain = (plain - plain.mean(axis=1, keepdims=True)) / (plain.std(axis=1, keepdims=True) + 1e-9)
    first, second = np.triu_indices(len(plain))
    return np.vstack([plain, plain[first] * plain[second], sample.states.sum(axis=1)]).T


def _regressed(sample: Sample, features: Floats, known: Ints, changes: Floats) -> Floats:
    """Every subset's change, from a ridge regression on the features and the terms. Leaving one
    out chooses the terms' ridge, since a slope that is mostly noise would move its term."""
    varying = sample.states[known].any(axis=0) & ~sample.states[known].all(axis=0)
    smooth, terms = features - features[known].mean(axis=0), sample.states[:, varying] - 0.5
    kernel, term_kernel = smooth[known] @ smooth[known].T + _LEVEL, terms[known] @ terms[known].T
    excess = changes - np.median(changes)
    excess = np.clip(excess, *np.array([-8.0, 8.0]) * np.abs(excess).mean())
    inverses = np.linalg.inv(
        kernel + term_kernel * _TERM_VARIANCES[:, None, None] + np.eye(len(known))
    )
    duals = inverses @ excess
    best = np.square(duals / np.einsum("gii->gi", inverses)).sum(axis=1).argmin()
    fitted = smooth @ (duals[best] @ smooth[known]) + _LEVEL * duals[best].sum()
    fitted += terms @ (duals[best] @ terms[known]) * _TERM_VARIANCES[best]
    return np.median(changes) + np.clip(fitted, excess.min(), excess.max())


def _moved(sample: Sample, weights: Floats, change: Floats) -> tuple[Floats, Floats]:
    """What reweighting adds to each inclusion probability, and the variance of that.

    Where they are kept, the terms' conditional chances stand in for their states, which are far
    noisier (Rao and Blackwell). A chance's odds then also move, by its term's slope in `change`.
    """
    moves = weights - sample.weights
    noise = moves**2 * (sample.weights < 0.003)  # the ratios among the others are exact
    if sample.conditionals is None:
        return moves @ sample.states, noise @ (sample.states - weights @ sample.states) ** 2
    chances, doubt = sample.conditionals, sample.inclusion * (1 - sample.inclusion)
    own = np.argsort(-doubt, kind="stable")[:_MOST_SLOPES]  # the others share one
    terms = np.column_stack([sample.states[:, own], sample.states.sum(axis=1)]) * 1.0
    terms -= sample.weights @ terms
    weighted, centred = terms.T * sample.weights, change - sample.weights @ change
    one_subset = sample.weights @ sample.weights  # the weight of one independent draw
    found = np.linalg.solve(
        weighted @ terms + one_subset * np.eye(len(own) + 1), weighted @ centred
    )
    slopes = np.full(len(doubt), found[-1])
    slopes[own] += found[:-1]
    tilted = chances * np.exp(slopes) / (1 + chances * np.expm1(slopes))
    slope_noise = one_subset * sample.weights @ (centred - terms @ found) ** 2 * doubt
    noise = noise @ (chances - sample.inclusion) ** 2 + slope_noise
    return weights @ tilted - sample.weights @ chances, noise


def corrected(
    sample: Sample, known: Ints, log_evidence: Floats, features: Floats | None = None
) -> Sample:
    """The sample with better evidences for some subsets, and the rest moved alike: all as one, or
    by their `features`."""
    changes = log_evidence - sample.log_evidence[known]
    if features is None:
        log_trust = np.log(np.maximum(sample.weights[known], 1e-300))
        trust = softmax(log_trust + np.minimum(changes - changes[0], 0.0))
        change = np.full(len(sample.states), trust @ changes)
    else:
        change = _regressed(sample, features, known, changes)
    change[known] = changes
    with np.errstate(divide="ignore"):
        log_weights = np.log(sample.weights) + change
    weights = softmax(log_weights)
    moves, noise = _moved(sample, weights, change)
    return replace(
        sample,
        log_evidence=sample.log_evidence + change,
        weights=weights,
        inclusion=np.clip(sample.inclusion + moves, 0.0, 1.0),
        error=sample.error and float(np.sqrt(sample.error**2 + noise.max())),
        conditionals=None,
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


@dataclass(frozen=True)
class Scouted:
    """Subsets that were fitted after a short run, and what they show of the screen's error."""

    states: Mask
    log_evidence: Floats
    leans: Floats  # (terms,): the evidence that the screen denies each term

    @staticmethod
    def of(sample: Sample, found: Refits) -> "Scouted":
        terms = sample.states - sample.states.mean(axis=0)
        change = found.sample.log_evidence - sample.log_evidence
        leans = (
            np.linalg.solve(terms @ terms.T + np.eye(len(terms)), change - change.mean()) @ terms
        )
        return Scouted(sample.states[found.fitted], found.sample.log_evidence[found.fitted], leans)

    def after(self, sample: Sample, screen: Screen) -> Sample:
        """A sample drawn with the `leans`, and then these subsets without any weight."""
        screened = logsumexp(screen.by_scale(self.states)) + self.states @ self.leans
        chances = sample.conditionals
        return replace(
            sample,
            states=np.vstack([sample.states, self.states]),
            log_evidence=np.append(sample.log_evidence, screened),
            weights=np.append(sample.weights, np.zeros(len(screened))),
            conditionals=None if chances is None else np.vstack([chances, self.states]),
        )


def _risk(rest: float, errors: Floats, surprises: Floats, listed: bool, regressed: int) -> float:
    """What the screen's error may still do to the `rest` of the mass. The latest subsets, whose
    `errors` and `surprises` these are, lie about as far from its centre as the others do."""
    if listed:  # bounds the total variation
        return float(3.0 * rest * np.expm1(min(max(np.abs(errors).mean(), errors.max()), 30.0)))
    # An inclusion probability moves by a quarter of its own term's share of the error or, once
    # that is regressed on so many subsets, by a quarter of its slope's standard error.
    share = min(np.abs(surprises - np.median(surprises)).mean(), 4.0) / 2
    if regressed:
        share = min(share, 2 * surprises.std() / np.sqrt(regressed))
    return float(rest * share / 4)


def refit(
    regression: Regression,
    screen: Screen,
    sample: Sample,
    tolerance: float,
    limit: Limit,
    scouted: Scouted | None = None,
) -> Refits:
    """Fit subsets until the screen's error on the rest cannot matter, or the time is spent."""
    listed, order, count = sample.error == 0, _order(screen, sample), len(sample.states)
    each = fit_seconds(regression, screen.space.column_masks(sample.states[order[:1]]).sum())
    order = order[: int(np.clip(limit.seconds / each, _FIRST_REFITS, limit.subsets))]
    known, features = order[:0], None
    exact: Floats = np.empty(0)
    if scouted:
        sample, exact = scouted.after(sample, screen), scouted.log_evidence
        known = np.arange(count, len(sample.states))
    better, risk, rows = sample, np.inf, regression.rows.count
    first = _FIRST_REFITS if rows < 30_000 else 3  # its error falls with the rows
    first *= 4 if rows < 500 and not listed else 1
    while risk > tolerance and len(order):
        batch, order = np.split(order, [min(max(first, len(known)), 256 if listed else 64)])
        columns = screen.space.columns(sample.states[batch])
        fits = regression.fit(columns, screen.fit(columns).means, 1e-3 if listed else 0.05)
        known, exact = np.append(known, batch), np.append(exact, fits.log_evidence)
        surprises = fits.log_evidence - better.log_evidence[batch]
        if features is None and not listed and len(known) >= _ENOUGH_TO_REGRESS:
            features = _features(screen, sample)
        better = corrected(sample, known, exact, features)
        changes = exact - sample.log_evidence[known]
        errors = changes - changes[better.weights[known].argmax()]
        rest = 1.0 - min(better.weights[known].sum(), sample.weights[known].sum())
        regressed = 0 if features is None else len(known)
        risk = _risk(rest, errors[-len(batch) :], surprises, listed, regressed)
        progress.advance("Fitting subsets", min(1.0, tolerance / max(risk, 1e-9)), 1)
    progress.advance("Fitting subsets", 1, 1)

    mean_error = float(np.average(np.abs(errors), weights=better.weights[known] + 1e-300))
    shift = float(np.abs(better.weights - sample.weights).sum() / 2)
    better = replace(
        better,
        states=better.states[:count],
        log_evidence=better.log_evidence[:count],
        weights=better.weights[:count],
        error=0.0 if listed else float(np.hypot(better.error, risk)),
    )
    return Refits(better, known[known < count], mean_error, shift)
