"""The posterior over subsets: screen them all, then fit those that can hold real mass."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from trialfuse import progress
from trialfuse.arrays import Floats, Ints, Mask, logsumexp, sigmoid, softmax, systematic_sample
from trialfuse.models.evidence import Budget, needs_correction, roughness
from trialfuse.models.model import Fits
from trialfuse.models.regression import Regression
from trialfuse.models.search.centring import centred_screen
from trialfuse.models.search.chains import Sample, sample_subsets
from trialfuse.models.search.climb import survey
from trialfuse.models.search.enumeration import enumerate_subsets
from trialfuse.models.search.refits import Limit, Scouted, corrected, refit
from trialfuse.models.search.screen import Screen, screen_at, screen_over, whole_point
from trialfuse.models.search.space import Space
from trialfuse.options import ModelOptions

INCLUSION_TOLERANCE = 0.007
_WINDOW = 11.0  # how far below the best subset, in log posterior, the listing reaches
UNREPORTED_TOLERANCE = 0.03  # of inclusion probabilities that are averaged over, not reported
_ROUGH = 0.03  # the tolerance of a search that only shows where to look
_SCOUTING_ROUNDS = 2  # the first finds the posterior's bulk, and the second its spread
_TRUSTED_SHIFT = 0.15  # in total variation; after more, subsets off the list may hold real mass
_TIGHTER = 0.7  # twice the draws, where reweighting them left too large an error
_DIFFUSE = 4.0  # terms in doubt, from which the chains' run is long beside a scout's
_ROUGH_REFITS, _SCOUTING_REFITS = Limit(48, 0.6), Limit(160, 5.0)
_LISTED_REFITS, _SAMPLED_REFITS = Limit(4096, 3.0), Limit(768, 8.0)
_MOST_INTEGRATED, _ROWS_PER_COLUMN = 64, 10
_SAMPLING_SECONDS = 4.0


@dataclass(frozen=True)
class Search:
    screen: Screen
    sample: Sample
    refitted: int
    screen_error: float  # the mean error of the screen's log evidence on the refitted subsets
    engines: tuple[str, ...] = ("laplace",)
    reliable: bool = True  # every engine passed its own checks
    approximate: bool = False  # Laplace's evidences are rough, and sampling would take too long

    @property
    def space(self) -> Space:
        return self.screen.space

    @property
    def log_posterior(self) -> Floats:
        return self.sample.log_evidence + self.space.log_prior(self.sample.states)

    def fit(self, regression: Regression, columns: Ints) -> Fits:
        """Posteriors of any subsets: from the screen where it has proved accurate."""
        screened = self.screen.fit(columns)
        if self.screen_error < 0.1:
            return screened
        return regression.fit(columns, screened.means, tolerance=2e-3)


def has_converged(sample: Sample, tolerance: float = INCLUSION_TOLERANCE) -> bool:
    return sample.error <= 2 * tolerance


def _doubt(screen: Screen, state: Mask) -> float:
    """How many terms are expected to differ from a subset's, each judged given the others."""
    chances = sigmoid(screen.log_odds(state[None])[0])
    return float(np.abs(chances - state) @ screen.space.allowed(state[None])[0])


def screen_subsets(
    screen: Screen,
    state: Mask,
    seed: int,
    tolerance: float,
    window: float = _WINDOW,
    leans: Floats | None = None,
) -> Sample:
    """The screen's own posterior: listed where that is feasible, and sampled otherwise. For a
    rough search, a subset that is hardly in doubt stands for all."""
    floor = float(screen.log_posterior(state[None])[0]) - window
    listed = enumerate_subsets(screen, floor)
    if listed is None and tolerance >= _ROUGH and _doubt(screen, state) < _ROUGH:
        listed = state[None], logsumexp(screen.by_scale(state[None]))
    if listed is None:
        rng = np.random.default_rng(seed)
        return sample_subsets(screen, survey(screen, state), tolerance, rng, leans)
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
    if rough := needs_correction(regression, first, options):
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
    found, budget = [], Budget(_SAMPLING_SECONDS if options.engine == "auto" else np.inf)
    for index, error in enumerate(tolerances):
        with progress.listening(None):
            evidence = budget.evidence(regression, columns[index], (fits, index), options, error)
        if evidence is None:
            break
        found.append(evidence)
        progress.advance("Integrating subsets", index + 1, len(leading))
    progress.advance("Integrating subsets", 1, 1)
    if not found:
        return replace(search, approximate=rough)
    values = np.array([evidence.log_value for evidence in found])
    return replace(
        search,
        sample=corrected(sample, leading[: len(found)], values),
        engines=tuple(sorted({evidence.engine for evidence in found})),
        reliable=all(evidence.diagnostics.get("reliable", True) for evidence in found),
    )


def _recentred(regression: Regression, screen: Screen, sample: Sample) -> tuple[Screen, Mask]:
    """A screen at the best listed subset, or over the sampled ones; and the best subset."""
    space = screen.space
    best = sample.states[np.argmax(sample.log_evidence + space.log_prior(sample.states))]
    listed = sample.error == 0
    typical = best[None] if listed else sample.states[systematic_sample(sample.weights, 16)]
    columns = space.columns(typical)
    fits = regression.fit(columns, screen.fit(columns).means, tolerance=1e-2)
    if listed:
        return screen_at(regression, space, whole_point(regression.model, fits)), best
    return screen_over(regression, space, fits).near(typical), best


def _is_crowded(regression: Regression, screen: Screen, state: Mask) -> bool:
    """Whether rows are so few beside coefficients that the posterior may lie far from its peak."""
    reach = 40 + 3 * regression.model.coordinates(screen.space.columns(state[None])).size
    return regression.rows.count < _ROWS_PER_COLUMN * min(regression.model.size, reach)


def _scouted(regression: Regression, screen: Screen, state: Mask, seed: int) -> Scouted | None:
    """The screen's error for each term, where the posterior is diffuse. No quadratic
    serves the rows with extreme covariates, and so the screen can miss a term's evidence by more
    than reweighting the chains' subsets would mend."""
    if _doubt(screen, state) < _DIFFUSE:
        return None
    sample = screen_subsets(screen, state, seed, _ROUGH)
    if sample.error == 0:
        return None
    return Scouted.of(sample, refit(regression, screen, sample, _ROUGH / 2, _SCOUTING_REFITS))


def laplace_search(
    regression: Regression, start: tuple[Screen, Mask], seed: int, tolerance: float
) -> Search:
    """The posterior over subsets with Laplace evidences, from a `centred_screen`.

    A round takes the screen's posterior and corrects it by fitting subsets. If that moves it too
    far to be trusted, the next round has a screen centred on the corrected posterior.
    """
    screen, state = start[0].near(start[1]), start[1]
    careful = tolerance < _ROUGH
    crowded = careful and _is_crowded(regression, screen, state)
    for _ in range(_SCOUTING_ROUNDS * crowded):
        sample = screen_subsets(screen, state, seed, 2 * _ROUGH)
        if sample.error == 0:  # listing is cheap, and needs no scouts
            break
        screen, state = _recentred(regression, screen, sample)
    for done in itertools.count(1):
        # A crowded screen errs by a subset's size, and not term by term.
        scouted = _scouted(regression, screen, state, seed) if careful and not crowded else None
        window, leans = _WINDOW + 8.0 * (done - 1), scouted.leans if scouted else None
        aim = tolerance * (_TIGHTER if careful and done > 1 else 1.0)
        sample = screen_subsets(screen, state, seed, aim, window, leans)
        listed = sample.error == 0
        limit = _ROUGH_REFITS if not careful else _LISTED_REFITS if listed else _SAMPLED_REFITS
        found = refit(regression, screen, sample, tolerance, limit, scouted)
        trusted = found.shift < _TRUSTED_SHIFT + tolerance
        if careful and not listed:  # a better screen lessens only the correction's own error
            trusted = has_converged(found.sample, tolerance) or not has_converged(sample, tolerance)
        if trusted or done >= (3 if listed else 2):
            break
        screen, state = _recentred(regression, screen, found.sample)
    return Search(screen, found.sample, len(found.fitted), found.mean_error)


def search_subsets(
    regression: Regression,
    space: Space,
    options: ModelOptions,
    start: tuple[Screen, Mask] | None = None,
    tolerance: float = INCLUSION_TOLERANCE,
) -> Search:
    """`start` is the space's `centred_screen`, if that is at hand."""
    start = start or centred_screen(regression, space)
    search = laplace_search(regression, start, options.seed, tolerance)
    return _integrated(regression, search, options)
