"""What is true of a simulated population. Each answer is worked out when first asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.checked import checked_choice
from trialfuse.column import Label
from trialfuse.errors import InputError
from trialfuse.simulation.model import Model, Values

if TYPE_CHECKING:
    from trialfuse.graph.graph import Graph

_ROW = ""  # a column that gives the number of rows when there is no covariate


@dataclass(frozen=True)
class Truth:
    """The graph, and the outcome under each arm, with hidden variables integrated out.

    Effects are those of the trial's setting. A "mean" is the event's probability (binary), the
    mean (continuous, amount), the rate (count), the mean rank from 0 (ordinal) or the last level's
    probability (categorical).
    Boundaries are sets of covariates, with the treatment, as `Graph` gives them.
    """

    model: Model

    @cached_property
    def graph(self) -> "Graph":
        """The registry's causal graph."""
        return self.model.causal_graph()

    @cached_property
    def markov_boundary(self) -> frozenset[str]:
        return self._baseline_graph.markov_boundary(self.model.outcome_name)

    @cached_property
    def interventional_boundary(self) -> frozenset[str]:
        return self._baseline_graph.interventional_boundary(*self._effect[::-1])

    @cached_property
    def causal_boundaries(self) -> list[frozenset[str]]:
        return self._baseline_graph.causal_boundaries(*self._effect[::-1])

    @cached_property
    def adjustment_sets(self) -> list[frozenset[str]]:
        """The minimal adjustment sets, at most 1,000; `graph` can list them all."""
        return list(islice(self._baseline_graph.minimal_adjustment_sets(*self._effect), 1_000))

    def is_adjustment_set(self, covariates: Any) -> bool:
        return self.graph.is_adjustment_set(covariates, *self._effect)

    def probabilities(self, rows: pd.DataFrame, do: Label) -> pd.DataFrame:
        """P(outcome | do(arm), covariates) for each row, with a column for each level."""
        if not self.model.law.levels:
            raise InputError("An outcome without levels has no probabilities. Use truth.mean.")
        expected = self._for_rows(self.model.interventional, rows, do)
        return pd.DataFrame(expected, index=rows.index, columns=list(self.model.law.levels))

    def mean(self, rows: pd.DataFrame, do: Label) -> pd.Series:
        """Each row's mean outcome, given its covariates, if it were given the arm `do`."""
        expected = self._for_rows(self.model.interventional, rows, do)
        return pd.Series(expected @ self.model.law.scores, index=rows.index)

    def observational_mean(self, rows: pd.DataFrame, arm: Label) -> pd.Series:
        """The mean outcome of registry patients like each row who ended up in `arm`."""
        expected = self._for_rows(self.model.observational, rows, arm)
        return pd.Series(expected @ self.model.law.scores, index=rows.index)

    @property
    def arms(self) -> pd.DataFrame:
        """By arm, over the population: `mean`, `effect` against the control, and its `bias`.

        `observational_mean` is what adjusting for every covariate gives in an endless registry,
        and `bias` is the error of its contrast; neither exists for an arm the registry lacks.
        """
        truth, seen = self._true_means, self._observational_means
        effect = truth - truth[0]
        return pd.DataFrame(
            {
                "mean": truth,
                "observational_mean": seen,
                "effect": effect,
                "bias": seen - seen[0] - effect,
            },
            index=pd.Index(self.model.arm_labels, name="arm"),
        )

    @property
    def effect(self) -> float:
        """The average effect of the first treated arm against the control."""
        return float(self._true_means[1] - self._true_means[0])

    @property
    def bias(self) -> float:
        """The covariate-adjusted observational effect of the first treated arm, less `effect`."""
        return float(self._observational_means[1] - self._observational_means[0]) - self.effect

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows' own outcomes, in types that JSON can hold."""
        arms = self.arms.reset_index()
        return {
            "graph": str(self.graph),
            "markov_boundary": sorted(self.markov_boundary),
            "interventional_boundary": sorted(self.interventional_boundary),
            "causal_boundaries": list(map(sorted, self.causal_boundaries)),
            "adjustment_sets": list(map(sorted, self.adjustment_sets)),
            "arms": arms.astype(object).where(arms.notna(), None).to_dict("records"),
        }

    @property
    def _effect(self) -> tuple[str, str]:
        return self.model.treatment_name, self.model.outcome_name

    @cached_property
    def _baseline_graph(self) -> "Graph":
        return self.graph.project(list(self.model.later_columns))

    @cached_property
    def _true_means(self) -> Floats:
        return self._averages(self.model.interventional, len(self.model.arm_labels))

    @cached_property
    def _observational_means(self) -> Floats:
        arms = 1 if self.model.untreated_only else len(self.model.arm_labels)
        return self._averages(self.model.observational, arms)

    def _averages(self, expected: Callable[[Values, int], Floats], arms: int) -> Floats:
        people: Values = self.model.population() if self.model.columns else {_ROW: np.zeros(1)}
        means = np.full(len(self.model.arm_labels), np.nan)
        for arm in range(arms):
            means[arm] = expected(people, arm).mean(axis=0) @ self.model.law.scores
        return means

    def _for_rows(
        self, expected: Callable[[Values, int], Floats], rows: pd.DataFrame, arm: Label
    ) -> Floats:
        code = self.model.arm_labels.index(checked_choice("The arm", arm, self.model.arm_labels))
        values: Values = {_ROW: np.zeros(len(rows))}
        for name, labels in self.model.columns.items():
            if name not in rows or rows[name].isna().any():
                raise InputError(
                    f"The truth needs {name!r} in every row. Use the simulation's "
                    "complete_observational, complete_trial or test_rows()."
                )
            if labels:
                codes = pd.Index(labels).get_indexer(rows[name])
                column = np.where(codes < 0, np.nan, codes)
            else:
                column = pd.to_numeric(rows[name], errors="coerce").to_numpy(float)
            if (wrong := ~np.isfinite(column)).any():
                raise InputError(f"{name!r} cannot be {rows[name][wrong].tolist()[0]!r}.")
            values[name] = column
        if rows.index.empty:
            return np.empty((0, len(self.model.law.scores)))
        return expected(values, code)
