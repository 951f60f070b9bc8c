"""One regression's posterior, by term and in the columns' own units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.engines.density import Evidence
from trialfuse.inference.intervals import TAILS


@dataclass(frozen=True)
class PosteriorRecord:
    terms: tuple[str, ...]
    mode: Floats  # (terms,)
    evidence: Evidence  # its draws are (chains, draws, terms)

    def summary(self) -> pd.DataFrame:
        draws = self.evidence.draws.reshape(-1, len(self.terms))
        lower, upper = np.quantile(draws, TAILS, axis=0)
        columns = {"mode": self.mode, "mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
        index = pd.Index(self.terms, name="term")
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)
