"""The posterior over subsets, in terms of the user's columns."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trialfuse.arrays import Ints


def pairs_frame(rows: list[tuple[str, str, float, float]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=["first", "second", "probability", "modifies_effect"])
    return frame.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def spread_frame(rows: list[tuple[str, float, bool]]) -> pd.DataFrame:
    kinds = [("covariate", object), ("probability", float), ("only", bool)]
    return pd.DataFrame(np.array(rows, dtype=kinds))


@dataclass(frozen=True)
class SearchDiagnostics:
    converged: bool
    inclusion_error: float  # the largest Monte Carlo error; zero where subsets were listed
    scored: int
    refitted: int
    screen_error: float
    engines: tuple[str, ...]
    approximate: bool = False  # Laplace's evidences are rough, and sampling would take too long
    refined: int | None = None  # the covariates given curves and interactions, if not all were
    shrunk: tuple[str, ...] = ()  # the factors whose levels were shrunk together


@dataclass(frozen=True)
class BoundaryRecord:
    covariates: tuple[str, ...]
    curved: tuple[str, ...]
    modifiers: tuple[str, ...]
    terms: pd.DataFrame  # by covariate: inclusion, curved, modifies_effect
    models: pd.DataFrame  # covariates, log_evidence, probability
    diagnostics: SearchDiagnostics
    pairs: pd.DataFrame = field(default_factory=lambda: pairs_frame([]))
    spread: pd.DataFrame = field(default_factory=lambda: spread_frame([]))
    # Of a fit: those that change the effect on the link's scale, but not plainly as a difference.
    relative_modifiers: tuple[str, ...] = ()

    @property
    def on_link(self) -> tuple[str, ...]:
        """All that plainly modify the effect on the link's scale."""
        return self.modifiers + self.relative_modifiers

    @property
    def ranking(self) -> Ints:
        """The covariates' places, the likeliest first."""
        return np.argsort(-self.terms["inclusion"].to_numpy(), kind="stable")
