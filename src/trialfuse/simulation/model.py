"""What every scenario provides, and the structural form that most of them share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from trialfuse.arrays import Floats, Ints, softmax
from trialfuse.column import Label
from trialfuse.simulation.laws import Law, draw_levels
from trialfuse.simulation.settings import choice, names, number, numbers

if TYPE_CHECKING:
    from trialfuse.graph.graph import Graph

Values = dict[str, Floats]  # by column: the number, or the level's code
Columns = Mapping[str, tuple[Label, ...]]  # by column: its levels, none if it is numeric
Edges = Sequence[tuple[str, str]]

BLOCK_CELLS = 2**20


def row_count(values: Values) -> int:
    return len(next(iter(values.values())))


def take(values: Values, rows: Ints | slice) -> Values:
    return {name: column[rows] for name, column in values.items()}


def even_normals(dimensions: int) -> Floats:
    """Fixed standard normal points, (dimensions, rows), spread evenly to average over."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    power = int(np.clip(23 - np.log2(dimensions), 11, 14))
    return ndtri(Sobol(dimensions, seed=0).random_base2(power).T + 2.0**-31)


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A population, how its members come to be treated, and what then happens to them."""

    allocation: tuple[float, ...] | None = numbers(None, 1e-6, 1e6)
    untreated_only: bool = choice(False, True)
    missing: float = number(0.0, 0, 0.95)
    unmeasured: tuple[str, ...] = names()

    def calibrated(self) -> "Model":
        """The same model, with whatever is set by a target worked out."""
        return self

    @property
    def treatment_name(self) -> str:
        return "treatment"

    @property
    def outcome_name(self) -> str:
        return "outcome"

    @property
    def outcome_names(self) -> tuple[str, ...]:
        return self.outcome_name, *self.law.further

    @property
    def arm_labels(self) -> tuple[Label, ...]:
        """The control comes first."""
        return (0, 1)

    @property
    @abstractmethod
    def columns(self) -> Columns:
        """The covariates: what is measured before treatment."""

    @property
    def later_columns(self) -> Columns:
        """Whatever else is measured after treatment."""
        return {}

    @property
    @abstractmethod
    def law(self) -> Law: ...

    @abstractmethod
    def causal_graph(self) -> "Graph": ...

    @abstractmethod
    def population(self) -> Values:
        """Covariates to average the truth over, the same on every call."""

    @abstractmethod
    def draw(self, rows: int, rng: np.random.Generator, arms: Ints | None) -> Values:
        """Every column of a trial that assigned `arms`, or of a registry if there are none."""

    @abstractmethod
    def interventional(self, values: Values, arm: int) -> Floats:
        """P(Y | do(arm), covariates) in the trial's setting, shaped as by `Law.expected`."""

    @abstractmethod
    def observational(self, values: Values, arm: int) -> Floats:
        """P(Y | arm, covariates) in the registry."""


@dataclass(frozen=True)
class Hidden:
    """What hidden variables add to the two predictors, given the covariates.

    With independent standard normal u and w, the outcome's location gains `outcome` * u, and
    the log odds of treatment gain `shared` * u + `own` * w.
    """

    outcome: float = 0.0
    shared: Floats | float = 0.0
    own: Floats | float = 0.0

    @classmethod
    def from_moments(
        cls, outcome_variance: float, treatment_variance: Floats | float, covariance: Floats | float
    ) -> "Hidden":
        outcome = float(np.sqrt(max(outcome_variance, 0)))
        shared = covariance / outcome if outcome > 1e-6 else 0.0
        rest = treatment_variance - shared**2
        return cls(outcome, shared, np.sqrt(rest * (rest > 1e-12)))


@dataclass(frozen=True, kw_only=True)
class IndexModel(Model):
    """A model whose hidden variables are normal, and add to a predictor of treatment or outcome."""

    @property
    def exogenous(self) -> int:
        """How many standard normals make one row's covariates."""
        return len(self.columns)

    def graph_with(self, directed: Edges, bidirected: Edges = ()) -> "Graph":
        """The graph with these edges, and one from treatment to outcome."""
        from trialfuse.graph.graph import Graph

        effect = (self.treatment_name, self.outcome_name)
        return Graph([*self.columns, *effect], [*directed, effect], bidirected)

    @abstractmethod
    def covariates_from(self, normals: Floats) -> Values:
        """Covariates made from (`exogenous`, rows) independent standard normals."""

    @abstractmethod
    def preference(self, values: Values) -> Floats:
        """The registry's log odds of the last arm against the control."""

    @abstractmethod
    def location(self, values: Values, arms: Ints, in_trial: bool) -> Floats: ...

    @abstractmethod
    def hidden(self, values: Values) -> Hidden: ...

    def shape(self, values: Values, arms: Ints) -> Floats:
        return np.zeros(len(arms))

    def population(self) -> Values:
        return self.covariates_from(even_normals(self.exogenous))

    def draw(self, rows: int, rng: np.random.Generator, arms: Ints | None) -> Values:
        values = self.covariates_from(rng.standard_normal((self.exogenous, rows)))
        hidden, in_trial = self.hidden(values), arms is not None
        u, w = rng.standard_normal((2, rows))
        if arms is None:
            preference = self.preference(values) + hidden.shared * u + hidden.own * w
            arms = draw_levels(self._propensities(preference).T, rng)
        location = self.location(values, arms, in_trial) + hidden.outcome * u
        found = self.law.followed_up(location, self.shape(values, arms), 1.0 * arms, rng)
        outcome = dict(zip(self.outcome_names, found, strict=True))
        return values | {self.treatment_name: arms.astype(float)} | outcome

    def interventional(self, values: Values, arm: int) -> Floats:
        return self._integrate(values, arm, in_trial=True)

    def observational(self, values: Values, arm: int) -> Floats:
        return self._integrate(values, arm, in_trial=False)

    def _propensities(self, preference: Floats) -> Floats:
        steps = np.linspace(0, 1, len(self.arm_labels))
        return softmax(np.multiply.outer(steps, preference), axis=0)

    def _integrate(self, values: Values, arm: int, in_trial: bool) -> Floats:
        """Average over u; in the registry, by Bayes' rule, given that the row chose this arm."""
        rows, hidden = row_count(values), self.hidden(values)
        arms = np.full(rows, arm)
        location, shape = self.location(values, arms, in_trial), self.shape(values, arms)
        confounded = not in_trial and bool(np.any(hidden.shared))
        shared, own = np.broadcast_to(hidden.shared, rows), np.broadcast_to(hidden.own, rows)
        u, u_weights = _normal_rule(max(abs(hidden.outcome), np.abs(shared).max() * confounded))
        w, w_weights = _normal_rule(np.abs(own).max() * confounded)
        preference = self.preference(values)
        step = max(1, BLOCK_CELLS // (len(u) * max(len(w), len(self.law.levels))))
        blocks = []
        for start in range(0, rows, step):
            part = np.s_[start : start + step, None]
            given_u = self.law.expected(location[part] + hidden.outcome * u, shape[part])
            weights = np.broadcast_to(u_weights, given_u.shape[:2])
            if confounded:
                odds = (preference[part] + shared[part] * u)[..., None] + (own[part] * w)[:, None]
                weights = weights * (self._propensities(odds)[arm] @ w_weights)
            blocks.append(np.einsum("ru,rul->rl", weights, given_u) / weights.sum(axis=1)[:, None])
        return np.concatenate(blocks)


def _normal_rule(slope: float) -> tuple[Floats, Floats]:
    """Nodes and weights that average a logistic curve of this slope over N(0, 1), to 1e-5."""
    if not slope:
        return np.zeros(1), np.ones(1)
    # The trapezoid rule's error falls as exp(-2 pi^2 / (slope * step)); Gauss-Hermite is slower.
    nodes = np.linspace(-7, 7, int(14 * max(1.3, slope)) + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
