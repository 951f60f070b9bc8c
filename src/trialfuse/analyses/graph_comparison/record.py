"""A causal graph's claims, each held against a fit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtri

from trialfuse import progress
from trialfuse.analyses.graph_comparison.independence import (
    Dependence,
    Variable,
    dependences,
    variable,
)
from trialfuse.columns.names import respelled
from trialfuse.errors import InputError
from trialfuse.fusion.verdict import Verdict
from trialfuse.graph.graph import Graph
from trialfuse.graph.implications import Independence, implied_independences
from trialfuse.inference.intervals import TAILS
from trialfuse.results.fit import FitRecord
from trialfuse.tables.spelling import listed
from trialfuse.tables.table import Dataset, Schema

# "not seen": the graph allows something that the data do not show, which refutes nothing.
Status = Literal["disagrees", "doubtful", "agrees", "not seen", "not tested"]

LEVEL = 0.01  # of all the independences together, and of the trial's comparisons together
SURE, LIKELY = 0.99, 0.5  # inclusion probabilities
SMALLEST_CORRELATION = 0.05  # a regression that is slightly off can leave less
LEAST_COMPLETE = 0.99  # leaving out more people can itself make columns depend
MOST_NODES, MOST_ROWS = 200, 20_000


@dataclass(frozen=True)
class Claim:
    check: Literal["timing", "boundary", "adjustment", "independence"]
    columns: tuple[str, ...]
    given: tuple[str, ...]
    graph_says: str
    status: Status
    estimate: float = np.nan  # the inclusion probability, the bias or the partial correlation
    p_value: float = np.nan  # of an independence, times the number that were tested


@dataclass(frozen=True)
class GraphComparison:
    graph: Graph  # over the observational table's columns
    unmeasured: tuple[str, ...]  # nodes that were projected out
    undrawn: tuple[str, ...]  # covariates that the graph lacks
    adjustment_fault: str | None
    claims: tuple[Claim, ...]
    untested: str  # why no independence was tested, if so


def _in_the_datas_spelling(graph: Graph, schema: Schema) -> Graph:
    assert schema.treatment is not None
    columns = [
        column.name for column in (schema.treatment, schema.outcome.column, *schema.covariates)
    ]
    names = dict(zip(graph.nodes, respelled(graph.nodes, columns), strict=True))
    if len(set(names.values())) < len(names):
        twice = max(names.values(), key=list(names.values()).count)
        raise InputError(f"Two nodes of the graph both spell the column {twice!r}. Rename one.")
    for role, name in zip(("treatment", "outcome"), columns, strict=False):
        if name not in names.values():
            raise InputError(
                f"The graph has no node for the {role} {name!r}. Give that name to one of"
                f" {listed(graph.nodes, 30)}, or add it."
            )
    edges = ([(names[a], names[b]) for a, b in each] for each in (graph.directed, graph.bidirected))
    graph = Graph(list(names.values()), *edges)
    if columns[0] in graph.descendants(columns[1]):
        raise InputError(
            f"In the graph the outcome {columns[1]!r} causes the treatment {columns[0]!r}, which"
            " no trial allows. Turn the arrows round, or check the roles."
        )
    return graph


def _boundary_claims(record: FitRecord, graph: Graph, boundary: frozenset[str]) -> Iterator[Claim]:
    description = record.description
    forced = description.names(description.schema.always)
    for name, chance in record.boundary.terms["inclusion"].items():
        if name not in graph:
            continue
        status: Status
        if name in forced:
            status = "not tested"
        elif name in boundary:
            status = "agrees" if chance > LIKELY else "not seen"
        else:
            status = "disagrees" if chance >= SURE else "doubtful" if chance > LIKELY else "agrees"
        says = "in the boundary" if name in boundary else "outside the boundary"
        yield Claim("boundary", (str(name),), (), says, status, chance)


def _clear_conflict(verdict: Verdict) -> bool:
    """Whether some interval of the verdict excludes zero even when widened to `LEVEL`."""
    strict, usual = ndtri(np.array([LEVEL / 2, TAILS[0]]) / len(verdict.comparisons))
    return any(abs(c.bias) > strict / usual * (c.upper - c.lower) / 2 for c in verdict.comparisons)


def _adjustment_status(verdict: Verdict, adjusts: bool) -> Status:
    if not adjusts:
        return "agrees" if verdict.label == "conflict" else "not seen"
    if verdict.label == "conflict":
        return "disagrees" if _clear_conflict(verdict) else "doubtful"
    return "agrees" if verdict.label == "consistent" else "not tested"


def _variables(dataset: Dataset, graph: Graph, seed: int) -> tuple[dict[str, Variable], np.ndarray]:
    schema, table = dataset.schema, dataset.observational
    assert schema.treatment is not None
    if len(table) > MOST_ROWS:
        table = table.take(np.random.default_rng(seed).choice(len(table), MOST_ROWS, replace=False))
    columns = {
        schema.treatment.name: (table.arm.astype(float), True),
        schema.outcome.name: (table.outcome, not schema.outcome.is_ordered),
    } | {c.name: (v, c.is_factor) for c, v in zip(schema.covariates, table.values, strict=True)}
    found = {n: variable(columns[n][0], table.weights, columns[n][1]) for n in graph.nodes}
    return found, table.weights


def _testable(dataset: Dataset, graph: Graph, implied: Independence) -> bool:
    """A table that holds only some arms has been conditioned on the treatment."""
    counts, treatment = dataset.counts["observational"], dataset.schema.treatment
    assert treatment is not None
    pair = implied.first, implied.second
    if treatment.name in pair or (all(counts.used_by_arm) and not counts.in_arms_not_in_trial):
        return True
    return graph.separated(*pair, given={*implied.given, treatment.name})


def _independence_claim(implied: Independence, found: Dependence | None, tests: int) -> Claim:
    pair = implied.first, implied.second
    claim = Claim("independence", pair, implied.given, "independent", "not tested")
    if found is None:
        return claim
    chance = min(found.p_value * tests, 1.0)
    sound = abs(found.correlation) >= SMALLEST_CORRELATION and found.complete >= LEAST_COMPLETE
    status: Status = "agrees" if chance > LEVEL else "disagrees" if sound else "doubtful"
    return replace(claim, status=status, estimate=found.correlation, p_value=chance)


def _independence_claims(
    record: FitRecord, dataset: Dataset, graph: Graph, settled: set[frozenset[str]]
) -> list[Claim]:
    implied = [i for i in implied_independences(graph) if {i.first, i.second} not in settled]
    if not implied:
        return []
    variables, weights = _variables(dataset, graph, record.options.seed)
    groups: dict[tuple[str, tuple[str, ...]], dict[str, Variable]] = defaultdict(dict)
    for each in implied:
        if _testable(dataset, graph, each):
            groups[each.second, each.given][each.first] = variables[each.first]
    found: dict[Independence, Dependence] = {}
    for done, ((second, given), firsts) in enumerate(groups.items(), start=1):
        tested = dependences(firsts, variables[second], [variables[n] for n in given], weights)
        found |= {Independence(first, second, given): each for first, each in tested.items()}
        progress.advance("Testing independences", done, len(groups))
    return [_independence_claim(each, found.get(each), len(found)) for each in implied]


def compare_graph(record: FitRecord, dataset: Dataset | None, drawn: Graph) -> GraphComparison:
    schema = record.description.schema
    assert schema.treatment is not None
    treatment, outcome = schema.treatment.name, schema.outcome.name
    drawn = _in_the_datas_spelling(drawn, schema)
    covariates = [column.name for column in schema.covariates if column.in_observational]
    measured = {treatment, outcome, *covariates}
    unmeasured = tuple(node for node in drawn.nodes if node not in measured)
    graph = drawn.project(unmeasured)

    later = graph.descendants([treatment, outcome])
    claims = [
        Claim("timing", (name,), (), "after treatment", "disagrees")
        for name in covariates
        if name in later
    ]
    boundary = graph.markov_boundary(outcome) - {treatment}
    members = list(_boundary_claims(record, graph, boundary))
    fault = graph.adjustment_fault(boundary, treatment, outcome)
    adjustment = Claim(
        "adjustment",
        (treatment, outcome),
        tuple(graph.ordered(boundary)),
        "not an adjustment set" if fault else "an adjustment set",
        _adjustment_status(record.verdict, fault is None),
        record.verdict.bias,
    )
    claims += [*members, adjustment]

    untested = ""
    if dataset is None:
        untested = "a saved model holds no rows"
    elif len(graph.nodes) > MOST_NODES:
        untested = f"the graph has over {MOST_NODES} measured nodes"
    else:
        outside = [c for c in members if c.columns[0] not in boundary and c.status != "not tested"]
        settled = {frozenset((outcome, *claim.columns)) for claim in outside}
        claims += _independence_claims(record, dataset, graph, settled)
    undrawn = tuple(column.name for column in schema.covariates if column.name not in drawn)
    return GraphComparison(graph, unmeasured, undrawn, fault, tuple(claims), untested)
