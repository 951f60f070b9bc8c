"""Where a user's causal graph and their data disagree."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from trialfuse.analyses.graph_comparison.record import GraphComparison, compare_graph
from trialfuse.api.validation import OfFit
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.graph.graph import Graph
from trialfuse.report.graph_text import NO_PROOF, graph_text, headline, name_sentences, objections
from trialfuse.results.fit import FitRecord


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(OfFit):
    """A graph held against a fit. Print it for the answer in plain words."""

    record: GraphComparison
    adjustment_test: pd.Series
    """The published CFS test of the data's boundary. It decides nothing here."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each claim: check, columns, given, graph_says, status, estimate, p_value."""
        return pd.DataFrame(map(vars, self.record.claims))

    @property
    def disagreements(self) -> tuple[str, ...]:
        """A sentence for each claim that the data clearly contradict."""
        return tuple(objections(self.fitted, self.record, "disagrees"))

    @property
    def graph(self) -> Graph:
        """The graph that was compared: unmeasured nodes are projected out."""
        return self.record.graph

    def __str__(self) -> str:
        return graph_text(self.fitted, self.record, self.adjustment_test)

    def _contents(self) -> dict[str, Any]:
        return {
            "answer": [headline(self.record), *name_sentences(self.fitted, self.record), NO_PROOF],
            "disagreements": self.disagreements,
            "doubts": objections(self.fitted, self.record, "doubtful"),
            "unmeasured": self.record.unmeasured,
            "not_in_graph": self.record.undrawn,
            "independences_untested": self.record.untested or None,
            "boundary_adjustment_test": self.adjustment_test,
            "table": self.table,
        }


def compare(
    record: FitRecord, analysis: Analysis | None, graph: Graph | str, boundary_test: pd.Series
) -> Comparison:
    if isinstance(graph, str):
        graph = Graph.parse(graph)
    if not isinstance(graph, Graph):
        raise InputError(f"Give a `Graph` or its text to compare, not a {type(graph).__name__}.")
    dataset = None if analysis is None else analysis.dataset
    return Comparison(record, compare_graph(record, dataset, graph), boundary_test)
