"""Drawing a registry and a trial from a scenario."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints, systematic_sample
from trialfuse.checked import checked_count
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.outcomes.kinds import Kind
from trialfuse.simulation.model import Model, Values, row_count, take
from trialfuse.simulation.scenarios import truth_of
from trialfuse.simulation.truth import Truth

if TYPE_CHECKING:
    from trialfuse.graph.graph import Graph

_MOST_CELLS = 500_000_000
_MOST_ROUNDS = 1_000
# Each table has its own random stream, so that resizing one leaves the others as they were.
_REGISTRY, _TRIAL, _TEST = range(3)


@dataclass(frozen=True, eq=False)
class Simulation:
    """Both tables, what their columns are, and the truth behind them."""

    observational: pd.DataFrame = field(repr=False)
    trial: pd.DataFrame = field(repr=False)
    treatment: str
    outcome: str
    covariates: list[str]
    family: Kind
    arms: tuple[Label, ...]
    """The control comes first."""
    levels: tuple[Label, ...]
    seed: int
    truth: Truth = field(repr=False)
    complete_observational: pd.DataFrame = field(repr=False)
    """The registry before any value went missing."""
    complete_trial: pd.DataFrame = field(repr=False)
    """The trial with every covariate and no gap."""

    @property
    def roles(self) -> dict[str, Any]:
        """Keywords for an analysis: `tf.fit(sim.observational, sim.trial, **sim.roles)`."""
        ordered = {"levels": list(self.levels)} if self.levels else {}
        further = {role: role for role in self.truth.model.law.further}
        names = ("treatment", "outcome", "covariates", "family")
        return (
            {name: getattr(self, name) for name in names}
            | ordered
            | further
            | dict(self.truth.model.law.options)
        )

    def test_rows(self, rows: int = 1_000) -> pd.DataFrame:
        """Fresh, complete rows from the trial's setting, to score predictions on."""
        model = self.truth.model
        rng = np.random.default_rng([_TEST, self.seed])
        return _frame(model, _trial(model, _checked_rows("rows", rows, model), rng))


def simulate(
    scenario: "str | Graph" = "general",
    *,
    observational_rows: int = 1_000,
    trial_rows: int = 200,
    seed: int = 0,
    **settings: Any,
) -> Simulation:
    """Draw an observational table and a trial whose truth is known.

    Parameters
    ----------
    scenario
        "general", "sepsis", "thesis-binary", "thesis-three-level", "thesis-seven-level",
        "thesis-seven-level-2", a `Graph`, or a graph's text.
    observational_rows, trial_rows
        The size of each table.
    seed
        The same seed gives the same tables.
    settings
        The scenario's own, such as `confounding`. docs/studies.md lists them.

    Examples
    --------
    >>> import trialfuse as tf
    >>> sim = tf.simulate("thesis-binary", observational_rows=400, seed=1)
    >>> sorted(sim.truth.markov_boundary)
    ['X', 'Z2']
    """
    truth = truth_of(scenario, settings)
    model = truth.model
    seed = checked_count("seed", seed, 0, 2**64)
    observational_rows = _checked_rows("observational_rows", observational_rows, model)
    trial_rows = _checked_rows("trial_rows", trial_rows, model)
    registry_rng, trial_rng = (np.random.default_rng([key, seed]) for key in (_REGISTRY, _TRIAL))
    registry = _registry(model, observational_rows, registry_rng)
    trial = _trial(model, trial_rows, trial_rng)
    complete_registry, complete_trial = _frame(model, registry), _frame(model, trial)
    seen_registry, seen_trial = complete_registry.copy(), complete_trial.copy()
    if model.missing:
        later = [model.treatment_name, model.outcome_name]
        _make_gaps(model, seen_registry, [registry[name] for name in later], registry_rng)
        _make_gaps(model, seen_trial, [], trial_rng)
    for name in set(model.unmeasured):
        del seen_trial[name]
    return Simulation(
        observational=seen_registry,
        trial=seen_trial,
        treatment=model.treatment_name,
        outcome=model.outcome_name,
        covariates=list(model.columns),
        family=model.law.kind,
        arms=model.arm_labels,
        levels=model.law.levels,
        seed=seed,
        truth=truth,
        complete_observational=complete_registry,
        complete_trial=complete_trial,
    )


def _checked_rows(name: str, rows: int, model: Model) -> int:
    width = len(model.columns) + len(model.later_columns) + 2 + len(model.law.levels)
    return checked_count(name, rows, 0, _MOST_CELLS // width)


def _trial(model: Model, rows: int, rng: np.random.Generator) -> Values:
    """Without an allocation each row's arm is drawn fairly; with one, the arms' sizes are fixed."""
    arms: Ints
    if model.allocation is None:
        arms = rng.integers(len(model.arm_labels), size=rows)
    else:
        arms = rng.permutation(systematic_sample(np.array(model.allocation), rows))
    return model.draw(rows, rng, arms)


def _registry(model: Model, rows: int, rng: np.random.Generator) -> Values:
    if not model.untreated_only:
        return model.draw(rows, rng, None)
    parts: list[Values] = []
    for _ in range(_MOST_ROUNDS):
        drawn = model.draw(max(rows, 100), rng, None)
        parts.append(take(drawn, np.flatnonzero(drawn[model.treatment_name] == 0)))
        if sum(map(row_count, parts)) >= rows:
            return {name: np.concatenate([part[name] for part in parts])[:rows] for name in drawn}
    raise InputError("untreated_only needs settings under which some patients go untreated.")


def _make_gaps(
    model: Model, table: pd.DataFrame, drivers: list[Floats], rng: np.random.Generator
) -> None:
    """Blank covariates at random, more often where `drivers` and the first covariate are high.

    The first covariate that both tables measure stays complete, so the gaps depend only on
    what is seen.
    """
    names = sorted(model.columns, key=lambda name: name in model.unmeasured)
    if len(names) < 2:
        raise InputError("missing needs at least two covariates: the first stays complete.")
    score = sum(pd.Series(values).rank().to_numpy() for values in [table[names[0]], *drivers])
    place = (pd.Series(score).rank().to_numpy() - 0.5) / max(len(table), 1)
    chance = model.missing + min(model.missing, 1 - model.missing) * 0.9 * (2 * place - 1)
    for name in names[1:]:
        table[name] = table[name].mask(rng.random(len(table)) < chance)


def _frame(model: Model, values: Values) -> pd.DataFrame:
    labels = {
        **model.columns,
        model.treatment_name: model.arm_labels,
        **model.later_columns,
        model.outcome_name: model.law.levels,
        **dict.fromkeys(model.law.further, ()),
    }
    return pd.DataFrame(
        {
            name: np.array(levels, dtype=_dtype(levels))[values[name].astype(int)]
            if levels
            else values[name]
            for name, levels in labels.items()
        }
    )


def _dtype(levels: tuple[Label, ...]) -> type:
    return object if isinstance(levels[0], str) else int
