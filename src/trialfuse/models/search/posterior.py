"""The posterior over subsets: screen them all, then fit those that can hold real mass."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, Mask, logsumexp, softmax, systematic_sample
from trialfuse.models.evidence import needs_correction, roughness, true_evidence
from trialfuse.models.model import Fits
from trialfuse.models.regression import Regression
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.chains import Sample, sample_subsets
from trialfuse.models.search.climb import survey
from trialfuse.models.search.enumeration import enumerate_subsets
from trialfuse.models.search.refits import corrected, refit
from trialfuse.models.search.screen import Screen, screen_at, whole_point
from trialfuse.models.search.space import Space
from trialfuse.options import ModelOptions

INCLUSION_TOLERANCE = 0.007
_WINDOW = 11.0  # how far below the best subset, in log posterior, the listing reaches
_ROUGH = 0.03  # the tolerance of a search that only shows where to look
_MOST_INTEGRATED, _MOST_ROUNDS, _ROWS_PER_COLUMN = 64, 6, 10


@dataclass(frozen=True)
class Search:
    screen: Screen
    sample: Sample
    refitted: int
    screen_error: float  # the mean error of the screen's log evidence on the refitted subsets
    engines: tuple[str, ...] = ("laplace",)
    reliable: bool = True  # every engine passed its own checks

    @property
    def space(self) -> Space:
        return self.screen.space

    @property
    def log_posterior(self) -> Floats:
        return self.sample.log_evidence + self.space.log_prior(self.sample.states)

    def fit(self, regression: Regression, columns: Ints) -> Fits:
        """Posteriors of any subsets: from the screen where it has proved accurate."""
        screened = self.screen.fit(columns)
        if self.screen_error < 0.1 and self.screen.tilt is None:
            return screened
        return regression.fit(columns, screened.means, tolerance=2e-3)


def has_converged(sample: Sample, tolerance: float = INCLUSION_TOLERANCE) -> bool:
    return sample.error <= 2 * tolerance


def screen_subsets(
    screen: Screen, state: Mask, seed: int, tolerance: float, window: float = _WINDOW
) -> Sample:
    """The screen's own posterior: listed where that is feasible, and sampled otherwise."""
    floor = float(screen.log_posterior(state[None])[0]) - window
    if (listed := enumerate_subsets(screen, floor)) is None:
        return sample_subsets(screen, survey(screen, state), tolerance, np.random.default_rng(seed))
    states, log_evidence = listed
    log_posterior = log_evidence + screen.space.log_prior(states)
    weights = softmax(log_posterior)
    total = float(logsumexp(log_posterior))
    return Sample(states, log_evidence, weights, weights @ states, total, 0.0)


def _tolerances(weights: Floats) -> Floats:
    """The Monte Carlo errors that keep the total variation small with the fewest draws."""
    influence = np.maximum(weights * (1 - weights), 1e-6)
    return np.clip(0.012 * influence ** (-1 / 3) / np.sum(influence ** (2 / 3)), 0.012, 0.1)


def _integrated(regression: Regression, search: Search, options: ModelOptions) -> Search:
    """The search with the leading subsets' Laplace evidences replaced by true ones."""
    sample, space = search.sample, search.space
    order = np.argsort(-search.log_posterior, kind="stable")
    first = search.screen.fit(space.columns(sample.states[order[:1]]))
    if needs_correction(regression, first, options):
        # Sampled subsets are known no better than their visits, unless they are heavy.
        count = int(np.sum(sample.weights > (0.003 if sample.error == 0 else 0.02)))
    elif options.engine == "auto" and roughness(regression, first)[0] * 6e4 > regression.rows.count:
        count = 1  # the error is common to all subsets, and cheap to measure once
    else:
        return search
    leading = order[: np.clip(count, 1, _MOST_INTEGRATED)]
    columns = space.columns(sample.states[leading])
    fits = regression.fit(columns, search.screen.fit(columns).means, tolerance=1e-2)
    tolerances = _tolerances(sample.weights[leading])
    tolerances[0] = min(tolerances[0], 0.015)
    found = []
    for index, error in enumerate(tolerances):
        with progress.listening(None):
            found.append(true_evidence(regression, columns[index], (fits, index), options, error))
        progress.advance("Integrating subsets", index + 1, len(leading))
    return replace(
        search,
        sample=corrected(sample, leading, np.array([evidence.log_value for evidence in found])),
        engines=tuple(sorted({evidence.engine for evidence in found})),
        reliable=all(evidence.diagnostics.get("reliable", True) for evidence in found),
    )


def _recentred(regression: Regression, search: Search) -> tuple[Screen, Mask]:
    """A screen at the best listed subset, or at the mean of sampled ones; and the best subset."""
    sample, space = search.sample, search.space
    best = search.log_posterior.argmax()
    typical = [best] if sample.error == 0 else systematic_sample(sample.weights, 8)
    columns = space.columns(sample.states[typical])
    fits = regression.fit(columns, search.screen.fit(columns).means, tolerance=1e-2)
    points = [whole_point(regression.model, fits, index) for index in range(len(columns))]
    screen, state = screen_at(regression, space, np.mean(points, axis=0)), sample.states[best]
    return screen if sample.error == 0 else screen.near(sample.states[typical[4]]), state


def laplace_search(
    regression: Regression, start: tuple[Screen, Mask], seed: int, tolerance: float
) -> Search:
    """The posterior over subsets with Laplace evidences, from an `centred_screen`."""
    screen, state = start[0].near(start[1]), start[1]
    careful = tolerance < _ROUGH
    # With few rows a column, the posterior can lie far from its peak. Rough rounds find it.
    reach = 40 + 3 * regression.model.coordinates(screen.space.columns(state[None])).size
    crowded = regression.rows.count < _ROWS_PER_COLUMN * min(regression.model.size, reach)
    aim = max(tolerance, _ROUGH) if crowded else tolerance
    for rounds in range(1, _MOST_ROUNDS + 1):
        sample = screen_subsets(screen, state, seed, aim, _WINDOW + 8.0 * (rounds - 1))
        listed = sample.error == 0
        most = 48 if not careful else 4096 if listed else 768 if aim == tolerance else 96 * rounds
        found = refit(regression, screen, sample, tolerance if listed else aim, most)
        search = Search(screen, found.sample, found.count, found.mean_error)
        if listed and (found.shift < 0.15 + tolerance or rounds >= 3):
            break
        roughly_right = found.shift < 0.25 or rounds > 1
        settled = has_converged(found.sample, tolerance) if careful else roughly_right
        if not listed and aim == tolerance and settled:
            break
        if listed or rounds == 1:
            screen, state = _recentred(regression, search)
        else:  # what error is left is mostly a sum over terms
            screen, state = (
                screen.tilted(found.by_term),
                sample.states[search.log_posterior.argmax()],
            )
        if found.shift < 0.4 or rounds >= _MOST_ROUNDS - 1:
            aim = tolerance
    return search


def search_subsets(regression: Regression, space: Space, options: ModelOptions) -> Search:
    start = centred_screen(regression, space)
    search = laplace_search(regression, start, options.seed, INCLUSION_TOLERANCE)
    return _integrated(regression, search, options)
