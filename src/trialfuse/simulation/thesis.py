"""The scenarios of Lelova's thesis (University of Crete, 2023), chapters 4 and 5."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.errors import InputError
from trialfuse.simulation.laws import Law, Ordered
from trialfuse.simulation.model import Columns, Hidden, IndexModel, Values
from trialfuse.simulation.settings import count, numbers

if TYPE_CHECKING:
    from trialfuse.graph.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Thesis(IndexModel):
    """Z1 ~ N(0, 15²), Z2 ~ N(0, 10²), and logit P(X = 1) = b0·Z1 + b1·Z2 in the registry.

    Without `cuts`, logit P(Y = 1) = 1 + b2·X + b3·Z2 + e with e = 1, as in the author's scripts.
    With them, logit P(Y ≤ j) = a_j + b2·X + b3·Z2 + e with e ~ N(0, 1): these slopes have the
    opposite sign to a fitted model's. Irrelevant covariates Z3, ... are N(0, 10²).
    """

    b: tuple[float, ...] = numbers((1.3, 1.25, 1.4, 1.15))
    cuts: tuple[float, ...] = numbers(())
    irrelevant: int = count(0, 0, 10_000)

    def __post_init__(self) -> None:
        if len(self.b) != 4:
            raise InputError(f"b must hold four numbers, b0 to b3, not {len(self.b)}.")
        if np.any(np.diff(self.cuts) <= 0):
            raise InputError(f"cuts must increase, and {list(self.cuts)} do not.")

    @property
    def treatment_name(self) -> str:
        return "X"

    @property
    def outcome_name(self) -> str:
        return "Y"

    @property
    def columns(self) -> Columns:
        return {f"Z{place + 1}": () for place in range(2 + self.irrelevant)}

    @property
    def law(self) -> Law:
        return Ordered.at(self.cuts or (0.0,))

    def causal_graph(self) -> "Graph":
        b0, b1, _, b3 = self.b
        slopes = {("Z1", "X"): b0, ("Z2", "X"): b1, ("Z2", "Y"): b3}
        return self.graph_with([edge for edge, slope in slopes.items() if slope])

    def covariates_from(self, normals: Floats) -> Values:
        return {
            name: (15 if name == "Z1" else 10) * normal
            for name, normal in zip(self.columns, normals, strict=True)
        }

    def preference(self, values: Values) -> Floats:
        return self.b[0] * values["Z1"] + self.b[1] * values["Z2"]

    def location(self, values: Values, arms: Ints, in_trial: bool) -> Floats:
        linear = self.b[2] * arms + self.b[3] * values["Z2"]
        return -linear if self.cuts else 2 + linear

    def hidden(self, values: Values) -> Hidden:
        return Hidden(outcome=1.0 if self.cuts else 0.0)
