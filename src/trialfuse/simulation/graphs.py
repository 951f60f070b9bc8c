"""Random structural equations for any causal graph, with their exact truth."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialfuse.arrays import Floats, Ints, sigmoid
from trialfuse.checked import checked_choice
from trialfuse.errors import InputError
from trialfuse.graph import syntax
from trialfuse.graph.graph import Graph
from trialfuse.simulation.laws import Law, standard_laws
from trialfuse.simulation.model import (
    BLOCK_CELLS,
    Columns,
    Hidden,
    IndexModel,
    Model,
    Values,
    even_normals,
    row_count,
)
from trialfuse.simulation.settings import build, choice, count, number, text

_MOST_NODES = 5_000
_MOST_SUMMED = 16


def graph_model(scenario: Graph | str, settings: dict[str, Any]) -> Model:
    """The model of a graph, or of its text, whose marked exposure and outcome are the defaults."""
    if isinstance(scenario, str):
        marked = syntax.read(scenario).roles
        roles = {"treatment": marked["exposure"], "outcome": marked["outcome"]}
        settings = {role: nodes[0] for role, nodes in roles.items() if len(nodes) == 1} | settings
        scenario = Graph.parse(scenario)
    if len(scenario.nodes) + len(scenario.bidirected) > _MOST_NODES:
        raise InputError(f"The limit is {_MOST_NODES:,} nodes and two-headed edges together.")
    # Equal graphs get equal equations, however they were written.
    graph = Graph(sorted(scenario.nodes), sorted(scenario.directed), sorted(scenario.bidirected))
    settings = dict(settings)
    kind = checked_choice("nodes", settings.pop("nodes", "continuous"), tuple(_MODELS))
    return build(_MODELS[kind], settings, graph=graph)


@dataclass(frozen=True, kw_only=True)
class GraphModel(Model):
    """Each node depends on a weighted sum of its parents; a two-headed edge is a hidden parent.

    The covariates are the nodes that descend from neither treatment nor outcome. The others are
    in the tables too, but the truth does not condition on them.
    """

    graph: Graph
    treatment: str = text("X")
    outcome: str = text("Y")
    family: str = choice(*standard_laws())
    levels: int = count(3, 3, 26)
    strength: float = number(1.0, 0.01, 5)
    equations_seed: int = count(0, 0, 2**63)

    def __post_init__(self) -> None:
        for role in ("treatment", "outcome"):
            if getattr(self, role) not in self.graph:
                raise InputError(
                    f"The graph has no node {getattr(self, role)!r}. Name its {role} with {role}=."
                )
        if taken := [name for name in self.law.further if name in self.graph]:
            raise InputError(
                f"The {self.family} family adds a column {taken[0]!r}. Rename that node."
            )
        if self.treatment in self.graph.descendants(self.outcome):
            raise InputError(
                f"The treatment {self.treatment} must come before the outcome {self.outcome}."
            )

    @property
    def treatment_name(self) -> str:
        return self.treatment

    @property
    def outcome_name(self) -> str:
        return self.outcome

    @cached_property
    def columns(self) -> Columns:
        later = self.graph.descendants([self.treatment, self.outcome])
        return {name: self._labels for name in self.graph.nodes if name not in later}

    @cached_property
    def later_columns(self) -> Columns:
        others = {*self.columns, self.treatment, self.outcome}
        return {name: self._labels for name in self.graph.nodes if name not in others}

    @cached_property
    def law(self) -> Law:
        return standard_laws(self.levels)[self.family]

    def causal_graph(self) -> Graph:
        return self.graph

    @property
    @abstractmethod
    def _labels(self) -> tuple[int, ...]: ...

    @cached_property
    def _equations(self) -> dict[str, tuple[float, dict[str, float]]]:
        """Each node's intercept and its parents' weights, causes first."""
        rng = np.random.default_rng(self.equations_seed)
        parents = {node: list(self.graph.parents_of[node]) for node in self.graph.rank}
        equations: dict[str, tuple[float, dict[str, float]]] = {}
        for ends in self.graph.bidirected:
            hidden = "\t".join(ends)  # no node's name holds a tab
            equations[hidden] = (0.0, {})
            for end in ends:
                parents[end].append(hidden)
        for node, causes in parents.items():
            size = len(causes)
            weights = rng.uniform(0.7, 1.3, size) * rng.choice([-1, 1], size) * self.strength
            weights /= np.sqrt(max(size, 1))
            equations[node] = (rng.uniform(-0.5, 0.5), dict(zip(causes, weights, strict=True)))
        return equations

    def _predictor(self, node: str, values: Values, zero: Floats) -> Floats:
        intercept, weights = self._equations[node]
        total = zero + intercept
        for parent, weight in weights.items():
            # Nodes with levels count from -1 to 1, which puts all parents on one scale.
            if parent == self.outcome:
                size = len(self.law.levels)
            else:
                size = 2 if parent == self.treatment else len(self._labels)
            value = values[parent]
            total = total + weight * (2 * value / (size - 1) - 1 if size else value)
        return total

    def draw(self, rows: int, rng: np.random.Generator, arms: Ints | None) -> Values:
        values: Values = {}
        for node in self._equations:
            predictor = self._predictor(node, values, np.zeros(rows))
            if node == self.outcome:
                found = self.law.followed_up(predictor, 0.0, np.zeros(rows), rng)
                values |= zip(self.outcome_names, found, strict=True)
            elif node == self.treatment and arms is not None:
                values[node] = arms.astype(float)
            elif node == self.treatment or self._labels:
                values[node] = 1.0 * (rng.random(rows) < sigmoid(predictor))
            else:
                values[node] = predictor + rng.standard_normal(rows)
        return {node: values[node] for node in (*self.graph.nodes, *self.law.further)}


@dataclass(frozen=True)
class _Linear:
    """The predictors of treatment (row 0) and outcome (row 1), given normal covariates."""

    mean: Floats  # (covariates,)
    root: Floats  # the Cholesky factor of their covariance
    intercepts: Floats  # (2,)
    slopes: Floats  # (2, covariates)
    effect: float
    hidden: Hidden


@dataclass(frozen=True, kw_only=True)
class ContinuousGraph(GraphModel, IndexModel):
    """All nodes but the treatment and the outcome are linear, with standard normal noise."""

    @property
    def _labels(self) -> tuple[int, ...]:
        return ()

    @cached_property
    def _linear(self) -> _Linear:
        # Run the equations on a basis: no noise, then the treatment, then each node's own noise.
        size = len(self._equations) + 2
        basis, zero = np.eye(size), np.zeros(size)
        values: Values = {}
        predictors: Values = {}
        for place, node in enumerate(self._equations):
            predictors[node] = self._predictor(node, values, zero)
            values[node] = (
                basis[1] if node == self.treatment else predictors[node] + basis[place + 2]
            )
        table = np.array([predictors[self.treatment], predictors[self.outcome]])
        table = np.vstack([table, *(values[name] for name in self.columns)])
        constant, loadings = table[:, 0], table[:, 2:] - table[:, :1]
        covariance = loadings @ loadings.T
        slopes = np.linalg.solve(covariance[2:, 2:], covariance[2:, :2]).T
        left = covariance[:2, :2] - slopes @ covariance[2:, :2]
        return _Linear(
            mean=constant[2:],
            root=np.linalg.cholesky(covariance[2:, 2:]),
            intercepts=constant[:2] - slopes @ constant[2:],
            slopes=slopes,
            effect=table[1, 1] - table[1, 0],
            hidden=Hidden.from_moments(left[1, 1], left[0, 0], left[0, 1]),
        )

    def covariates_from(self, normals: Floats) -> Values:
        values = self._linear.mean[:, None] + self._linear.root @ normals
        return dict(zip(self.columns, values, strict=True))

    def preference(self, values: Values) -> Floats:
        return self._given_covariates(0, values)

    def location(self, values: Values, arms: Ints, in_trial: bool) -> Floats:
        return self._given_covariates(1, values) + self._linear.effect * arms

    def hidden(self, values: Values) -> Hidden:
        return self._linear.hidden

    def _given_covariates(self, row: int, values: Values) -> Floats:
        slopes = zip(self.columns, self._linear.slopes[row], strict=True)
        start = np.full(row_count(values), self._linear.intercepts[row])
        return sum((slope * values[name] for name, slope in slopes), start)


@dataclass(frozen=True, kw_only=True)
class DiscreteGraph(GraphModel):
    """All nodes but the outcome are 0 or 1, hidden ones included, and logistic in their parents."""

    @property
    def _labels(self) -> tuple[int, ...]:
        return (0, 1)

    def population(self) -> Values:
        from scipy.special import ndtr

        nodes = [node for node in self._equations if node in self.columns or node not in self.graph]
        values: Values = {}
        for node, uniform in zip(nodes, ndtr(even_normals(len(nodes))), strict=True):
            values[node] = 1.0 * (uniform < sigmoid(self._predictor(node, values, 0 * uniform)))
        return {name: values[name] for name in self.columns}

    def interventional(self, values: Values, arm: int) -> Floats:
        return self._sum_out(values, arm, chosen=False)

    def observational(self, values: Values, arm: int) -> Floats:
        return self._sum_out(values, arm, chosen=True)

    def _sum_out(self, values: Values, arm: int, chosen: bool) -> Floats:
        """Sum over the hidden nodes and mediators that bear on the outcome."""
        factors, summed = self._bearing_on_outcome(chosen)
        used = {name for node in [*factors, self.outcome] for name in self._family(node)}
        given = [name for name in self.columns if name in used]
        rows = np.column_stack([np.full(row_count(values), arm), *(values[name] for name in given)])
        patterns, pattern_of_row = np.unique(rows, axis=0, return_inverse=True)
        states = np.arange(2 ** len(summed))
        known: Values = {name: 1.0 * (states >> bit & 1) for bit, name in enumerate(summed)}
        step, blocks = max(1, BLOCK_CELLS // len(states)), []
        for start in range(0, len(patterns), step):
            block = patterns[start : start + step]
            known |= dict(zip([self.treatment, *given], block.T[..., None], strict=True))
            zero = np.zeros((len(block), len(states)))
            weights = zero + 1
            for node in factors:
                weights *= sigmoid((2 * known[node] - 1) * self._predictor(node, known, zero))
                weights /= weights.sum(axis=1, keepdims=True)
            expected = self.law.expected(self._predictor(self.outcome, known, zero))
            blocks.append(np.einsum("rs,rsl->rl", weights, expected))
        return np.concatenate(blocks)[pattern_of_row.ravel()]

    def _family(self, node: str) -> set[str]:
        return {node, *self._equations[node][1]}

    def _bearing_on_outcome(self, chosen: bool) -> tuple[list[str], list[str]]:
        """The equations that are tied to the outcome's by unseen nodes, and those nodes."""
        seen = {*self.columns, self.treatment, self.outcome}
        before = self.graph.ancestors(self.outcome) | seen
        waiting = [node for node in self._equations if node in before or node not in self.graph]
        waiting = [n for n in waiting if n != self.outcome and (chosen or n != self.treatment)]
        summed, factors = self._family(self.outcome) - seen, []
        while joined := [node for node in waiting if summed & self._family(node)]:
            factors += joined
            waiting = [node for node in waiting if node not in joined]
            summed |= {name for node in joined for name in self._family(node)} - seen
        if len(summed) > _MOST_SUMMED:
            raise InputError(
                f"The exact truth would sum over {len(summed)} hidden nodes and mediators; the "
                f'limit is {_MOST_SUMMED}. Use nodes="continuous", which has no such limit.'
            )
        return factors, sorted(summed)


_MODELS: dict[str, type[GraphModel]] = {"continuous": ContinuousGraph, "discrete": DiscreteGraph}
