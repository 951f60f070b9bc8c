"""The world that planned trials are drawn from: the observational table's people and model.

A model fits its own rows better than it fits new people. So its predictions are drawn towards
their mean until they explain no more than they did in cross-validation.
"""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse import progress
from trialfuse.analyses.folds import FOLDS, deal, part_of
from trialfuse.analyses.search import analyse
from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.averages import mean_responses
from trialfuse.fusion.predictive import Predictive
from trialfuse.missing.model import fit_gap_model
from trialfuse.models.problem import outcome_family
from trialfuse.models.search.posterior import UNREPORTED_TOLERANCE
from trialfuse.options import Options
from trialfuse.outcomes.outcome import NonNegative
from trialfuse.outcomes.product_limit import FollowUp
from trialfuse.outcomes.survival import Survival
from trialfuse.tables.table import Dataset, Table

_MOST_PEOPLE = 4000  # stand for a larger table, whose size their weights keep
_FARTHEST_SHIFT = 30.0  # in logits
_MOST_DRAWN = 20_000  # people, where a group's outcomes cannot be drawn as one


def searched(dataset: Dataset, options: Options, table: Table) -> Analysis:
    """`table` searched as the observational one. A few rows stand in for the trial to come."""
    dataset = replace(dataset, observational=table, trial=table.take(slice(8)))
    return analyse(dataset, options, UNREPORTED_TOLERANCE)[0]


@dataclass(frozen=True)
class World:
    dataset: Dataset  # its observational table holds the people, with whole weights
    options: Options
    scores: Floats  # turn a response into the number that effects are differences of
    means: Floats  # (2 arms, outputs, people): the model's responses, both at the control's level
    noise: Floats  # errors; or factors on a mean that is never negative; or times of censoring
    variance: float  # of the outcome within an arm
    explained: float  # the share of it that the covariates explain in held-out rows
    estimate: float  # the observational effect; NaN if the table has no treated

    @property
    def people(self) -> Table:
        return self.dataset.observational

    @property
    def control(self) -> int:
        return self.dataset.schema.control

    def chosen(self, count: int, rng: np.random.Generator) -> Ints:
        """The rows of so many people, drawn at random."""
        return rng.choice(
            len(self.people), count, p=self.people.weights / self.people.weights.sum()
        )

    def level(self, means: Floats) -> float:
        return float(np.average(self.scores @ means, weights=_followed(self.people)))

    def moved(self, means: Floats, level: float) -> Floats:
        """One arm's responses, all shifted alike on the model's scale to average `level`."""
        from scipy.optimize import brentq

        outcome = self.dataset.schema.outcome
        if np.isinf(outcome.range).all():
            return means + level - self.level(means)
        links = outcome.link(means)
        step = 1.0 if outcome.is_ordered else self.scores[:, None]

        def miss(shift: float) -> float:
            return self.level(outcome.inverse_link(links + shift * step)) - level

        if not miss(-_FARTHEST_SHIFT) < 0 < miss(_FARTHEST_SHIFT):
            raise InputError(
                f"That `effect` or bias would take an arm's average to {level:.3g}, from the"
                f" control's {self.level(self.means[self.control]):.3g}, which is impossible. Give"
                " it as a difference in the outcome's units: five percentage points are 0.05."
            )
        return outcome.inverse_link(links + brentq(miss, -_FARTHEST_SHIFT, _FARTHEST_SHIFT) * step)

    def responses(self, effect: float, bias: float) -> tuple[Floats, Floats]:
        """The true responses and the observational table's. With no effect, nobody has one.
        The bias is in the effect, or in the level of a table without treated people."""
        control, treated = self.control, 1 - self.control
        true, base = self.means.copy(), self.level(self.means[control])
        true[treated] = self.moved(true[treated], base + effect) if effect else true[control]
        seen, biased = true.copy(), control if np.isnan(self.estimate) else treated
        seen[biased] = self.moved(true[biased], self.level(true[biased]) + bias)
        return true, seen

    def sample(self, people: Table, means: Floats, rng: np.random.Generator) -> Table:
        """New outcomes, given (outputs, rows). A row that counts several people is split."""
        weights, rows = people.weights, np.arange(len(people))
        if self.dataset.schema.outcome.levels:
            counts = rng.multinomial(weights.astype(np.int64), (means / means.sum(axis=0)).T)
            rows, levels = np.nonzero(counts)
            found = levels.astype(float), counts[rows, levels].astype(float)
            return replace(people.take(rows), outcome=found[0], weights=found[1])
        if isinstance(kind := self.dataset.schema.outcome, NonNegative | Survival):
            count = min(round(weights.sum()), max(len(rows), _MOST_DRAWN))
            drawn, noise = systematic_sample(weights, count), rng.choice(self.noise, count)
            people = replace(people.take(drawn), weights=np.ones(count))
            if isinstance(kind, Survival):
                return _followed_up(kind, people, means[:, drawn], noise, rng)
            values = means[0, drawn] * noise
            if kind.is_whole:
                values = 1.0 * rng.poisson(values * people.extras.get("exposure", 1.0))
            return replace(people, outcome=values)
        # Two rows hold all that a normal model reads of a group: its mean and its spread.
        centres = means[0] + rng.choice(self.noise, len(rows)) / np.sqrt(weights)
        spreads, groups = self.noise.std() * np.sqrt(1 - 1 / weights), rows[weights > 1]
        outcome = np.append(centres + spreads, (centres - spreads)[groups])
        halves = np.where(weights > 1, weights / 2, weights)
        both = np.append(rows, groups)
        return replace(people.take(both), outcome=outcome, weights=halves[both])


def _followed_up(
    outcome: Survival, people: Table, risks: Floats, censoring: Floats, rng: np.random.Generator
) -> Table:
    """Under constant hazards that give each person's `risks` by the horizon."""
    ended = np.maximum(risks[0] + risks[2:].sum(axis=0), 1e-12)
    times = (
        outcome.horizon * rng.exponential(size=len(people)) / -np.log1p(-ended.clip(max=1 - 1e-9))
    )
    endings = np.where(rng.random(len(people)) * ended <= risks[0], 1.0, 2.0) * (times <= censoring)
    entries = {"entry": 0 * times} if "entry" in people.extras else {}
    extras = {**people.extras, "event": endings, **entries}
    return replace(people, outcome=np.minimum(times, censoring), extras=extras)


def _censoring_times(table: Table) -> Floats:
    """Quantiles of the reverse Kaplan-Meier estimate. Follow-up ends with the table's."""
    curve = FollowUp.of(table.outcome_columns).product_limit(table.weights)
    marks = -np.log((np.arange(_MOST_PEOPLE) + 0.5) / _MOST_PEOPLE)
    return curve.times.take(np.cumsum(curve.censoring_steps).searchsorted(marks), mode="clip")


def _own(by_arm: Floats, arm: Ints) -> Floats:
    return by_arm[arm, np.arange(len(arm))]


def _followed(table: Table) -> Floats:
    """Each row's weight in a mean or a rate."""
    return table.weights * table.exposure_shares


def _within_arms(values: Floats, table: Table) -> Floats:
    """What each row adds to the error of its arm's mean or rate."""
    weights = _followed(table)
    means = np.bincount(table.arm, weights * values) / np.bincount(table.arm, weights).clip(1e-300)
    return table.exposure_shares * (values - means[table.arm])


def _factors(outcome: NonNegative, people: Table, means: Floats, variance: float) -> Floats:
    """Gamma factors on the people's `means` that leave this `variance` about them. A count has its
    Poisson part beside them, and an amount keeps its share of zeros."""
    from scipy.special import gammaincinv

    weights, means, any_share = people.weights, means * people.exposure_shares, 1.0
    if outcome.is_whole:
        variance -= weights @ means / np.sum(weights * people.extras.get("exposure", 1.0))
    else:
        any_share = np.average(people.outcome > 0, weights=weights)
    square = any_share * (1 + variance / np.average(means**2, weights=weights))
    chances = 1 - (np.arange(_MOST_PEOPLE) + 0.5) / _MOST_PEOPLE / any_share
    factors = gammaincinv(1 / max(square - 1, 1e-3), np.maximum(chances, 0.0))
    return factors / factors.mean()


def _held_out_errors(
    dataset: Dataset, options: Options, scores: Floats, observed: Floats
) -> tuple[Floats, Floats]:
    """Each person's error when predicted from the other folds, and the errors' weights."""
    table, errors, weights = dataset.observational, [], []
    for fold, dealt in enumerate(deal(table, FOLDS, options.seed)):
        with progress.listening(None):
            rest = searched(dataset, options, part_of(table, table.weights - dealt))
        held = part_of(table, dealt)
        predicted = _own(scores @ mean_responses(rest.backend.observational, held, 2), held.arm)
        errors.append(held.exposure_shares * (observed[dealt > 0] - predicted))
        weights.append(held.weights)
        progress.advance("Cross-validating the planning model", fold + 1, FOLDS)
    return np.concatenate(errors), np.concatenate(weights)


def _stand_ins(table: Table, rng: np.random.Generator) -> Table:
    """At most _MOST_PEOPLE rows, whose whole weights add up to the table's."""
    if len(table) <= _MOST_PEOPLE and not (table.weights % 1).any():
        return table
    total = max(round(table.weights.sum()), 1)
    count, order = min(total, _MOST_PEOPLE), rng.permutation(len(table))
    order = order[np.argsort(table.arm[order], kind="stable")]
    weights = np.diff(np.round(np.linspace(0, total, count + 1)))
    rows = order[systematic_sample(table.weights[order], count)]
    return part_of(table, np.bincount(rows, weights, len(table)).astype(float))


def _completed(dataset: Dataset, people: Table, seed: int, rng: np.random.Generator) -> Table:
    """Each gap gets a true value, which the simulated analyses do not see."""
    if not np.isnan(people.values).any():
        return people
    filled = fit_gap_model(dataset, seed).complete(people, "observational")
    values = people.values.copy()
    values[:, filled.rows] = filled.drawn(rng)
    return replace(people, values=values)


def build_world(dataset: Dataset, options: Options, scores: Floats) -> World:
    """`dataset` has two arms, of which the treated one may be empty."""
    table, schema, rng = dataset.observational, dataset.schema, np.random.default_rng(options.seed)
    model: Predictive = searched(dataset, options, table).backend.observational
    observed = scores @ outcome_family(dataset).observed(table.outcome_columns)
    errors, error_weights = _held_out_errors(dataset, options, scores, observed)
    variance = float(np.average(_within_arms(observed, table) ** 2, weights=table.weights))
    explained = max(variance - float(np.average(errors**2, weights=error_weights)), 0.0)
    if not variance > 0:
        raise InputError(f"{schema.outcome.name!r} never varies within an arm. Check its coding.")

    def spread(means: Floats, people: Table) -> float:
        within = _within_arms(_own(scores @ means, people.arm), people)
        return float(np.average(within**2, weights=people.weights))

    people = _stand_ins(table, rng)
    fitted = mean_responses(model, people, 2)
    whole = mean_responses(model, _completed(dataset, people, options.seed, rng), 2)
    control, treated = schema.control, 1 - schema.control
    levels = np.average(scores @ mean_responses(model, table, 2), axis=1, weights=_followed(table))
    if not (table.arm == treated).any():
        whole[treated], levels[treated] = whole[control], np.nan
    links = schema.outcome.link(whole)
    centres = np.average(links, axis=2, weights=people.weights, keepdims=True)
    kept = min(np.sqrt(explained / max(spread(fitted, people), 1e-300)), 1.0)
    means = schema.outcome.inverse_link(centres + kept * (links - centres))

    # What is left, which in a sample of a nearly noiseless table could fall below zero.
    unexplained = max(variance - spread(means, people), (variance - explained) / 2)
    if isinstance(schema.outcome, Survival):
        noise = _censoring_times(table)
        knots = tuple(knot for knot in schema.outcome.knots if knot)  # no drawn time is shared
        outcome = replace(schema.outcome, knots=knots, lead=0.0, ties=())
        dataset = replace(dataset, schema=replace(schema, outcome=outcome))
    elif isinstance(schema.outcome, NonNegative):
        noise = _factors(schema.outcome, people, _own(means[:, 0], people.arm), unexplained)
    else:
        order = np.argsort(errors, kind="stable")
        noise = errors[order[systematic_sample(error_weights[order], _MOST_PEOPLE)]]
        noise = (noise - noise.mean()) * np.sqrt(unexplained / max(float(noise.var()), 1e-300))
    world = World(
        replace(dataset, observational=people),
        options,
        scores,
        means,
        noise,
        variance,
        explained / variance,
        float(levels[treated] - levels[control]),
    )
    # Sampling and shrinking moved the control's level a little. The treated's is set later.
    return replace(world, means=np.stack([world.moved(arm, levels[control]) for arm in means]))
