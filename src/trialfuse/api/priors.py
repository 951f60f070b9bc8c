"""What a prior implies, and how much the answer depends on it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.analyses.fitting import describe_fit
from trialfuse.analyses.model_checks.prior_draws import (
    BINS,
    Implied,
    Prior,
    implied_by,
    median_outcome,
)
from trialfuse.analyses.search import analyse, find_boundary
from trialfuse.analyses.sensitivity.priors import (
    SensitivityRecord,
    describe_sensitivity,
    prior_name,
)
from trialfuse.api.plots import figure_of
from trialfuse.api.result import Result
from trialfuse.errors import InputError
from trialfuse.fusion.several import NEEDS_ONE
from trialfuse.keywords import takes
from trialfuse.loading.joint import JointDataset
from trialfuse.loading.sources import open_sources
from trialfuse.options import Options, narrowed
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.report.check_text import chance_name, prior_text, sensitivity_text
from trialfuse.report.layout import page
from trialfuse.report.text import data_section
from trialfuse.results.description import Description
from trialfuse.tables.table import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Priors = Prior | Iterable[Prior] | None

_FACTORS = (0.1, 0.3, 1.0, 3.0, 10.0)
_THESIS_PRIOR = NormalPrior(100)


@dataclass(frozen=True, repr=False, eq=False)
class PriorSensitivity(Result):
    """One analysis under several priors."""

    record: SensitivityRecord
    description: Description

    def summary(self) -> pd.DataFrame:
        """By prior: the boundary's covariates and the largest change in an inclusion probability;
        with a trial also the verdict, its bias, and the patients borrowed."""
        return self.record.summary.copy()

    @property
    def inclusion(self) -> pd.DataFrame:
        """The probability that each covariate matters, with a column for each prior."""
        return self.record.inclusion.copy()

    def effects(self) -> pd.DataFrame:
        """`Fit.effects` under each prior. Empty without a trial."""
        return self.record.effects.copy()

    def plot(self) -> "Figure":
        """The covariates whose inclusion moves most, and the effects."""
        from trialfuse.report.check_plots import sensitivity_panels

        return figure_of(sensitivity_panels(self.record), "there is no covariate and no trial")

    def __str__(self) -> str:
        return sensitivity_text(self.record)

    def _contents(self) -> dict[str, Any]:
        inclusion = self.record.inclusion.to_dict()
        return {"summary": self.summary(), "inclusion": inclusion, "effects": self.effects()}


@dataclass(frozen=True, repr=False, eq=False)
class PriorCheck(Result):
    """What some priors imply on the probability scale."""

    chance: str
    """The probability that is described."""
    implied: tuple[Implied, ...]
    sensitivity: PriorSensitivity | None
    description: Description

    def summary(self) -> pd.DataFrame:
        """By prior, the share of the chances near 0, in the middle, and near 1."""
        rows = [
            (prior_name(i.prior), i.near_zero, i.shares[BINS // 10 : -BINS // 10].sum(), i.near_one)
            for i in self.implied
        ]
        return pd.DataFrame(rows, columns=["prior", "below_0.01", "0.1_to_0.9", "above_0.99"])

    @property
    def histogram(self) -> pd.DataFrame:
        """The share of the chances from `lower` to `upper`, with a column for each prior."""
        edges = np.arange(BINS + 1) / BINS
        shares = {prior_name(each.prior): each.shares for each in self.implied}
        return pd.DataFrame({"lower": edges[:-1], "upper": edges[1:]} | shares)

    def plot(self) -> "Figure":
        """A histogram for each prior."""
        from trialfuse.report.check_plots import prior_panels

        return figure_of(prior_panels(self.chance, self.implied))

    def __str__(self) -> str:
        priors = prior_text(self.chance, self.implied, self.summary())
        return page([priors, str(self.sensitivity or ""), data_section(self.description)])

    def _contents(self) -> dict[str, Any]:
        return {
            "chance": self.chance,
            "summary": self.summary(),
            "histogram": self.histogram,
            "sensitivity": self.sensitivity and self.sensitivity._contents(),
        }


def _listed(priors: Priors) -> list[Prior]:
    found = [] if priors is None else list(priors) if isinstance(priors, Iterable) else [priors]
    if not all(isinstance(prior, Prior) for prior in found):
        raise InputError(
            f"`priors` must list NormalPrior(scale) and AdaptivePrior(scale), not {priors!r}."
        )
    return found


def _distinct(priors: Sequence[Prior]) -> dict[str, Prior]:
    return {prior_name(prior): prior for prior in priors}


def _rescaled(prior: Prior) -> list[Prior]:
    return [replace(prior, scale=prior.scale * factor) for factor in _FACTORS]


def prior_sensitivity(dataset: Dataset, options: Options, priors: Priors) -> PriorSensitivity:
    """The analysis under each of `priors` and its own, by default its own at several scales."""
    named = _distinct(_listed(priors) or _rescaled(options.prior))
    reference = prior_name(options.prior)
    named = ({} if reference in named else {reference: options.prior}) | named
    boundaries, fits = {}, {}
    for done, (name, prior) in enumerate(named.items(), start=1):
        with progress.listening(None):
            if dataset.trial is None:
                boundaries[name] = find_boundary(dataset, replace(options, prior=prior)).record
            else:
                analysis, found = analyse(dataset, replace(options, prior=prior))
                fits[name] = describe_fit(analysis, Description.of(dataset), found.record)
                boundaries[name] = fits[name].boundary
        progress.advance("Refitting under each prior", done, len(named))
    record = describe_sensitivity(reference, boundaries, fits)
    return PriorSensitivity(record, Description.of(dataset))


@dataclass(frozen=True)
class PriorCheckArguments(Options):
    data: Any
    """The observational table, or any one table, as a path or a data frame."""
    trial: Any = None
    """The randomized trial."""
    _: KW_ONLY
    priors: Priors = None
    """More priors to compare."""
    sensitivity: bool | None = None
    """Refit under each prior, and under `prior` at several scales. On when there is a trial."""


@takes(PriorCheckArguments)
def prior_check(given: PriorCheckArguments) -> PriorCheck:
    """What priors imply on the probability scale, for the covariates in `data`.

    The default prior stands beside NormalPrior(100), `prior` and any `priors`.

    Examples
    --------
    >>> import trialfuse as tf
    >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
    >>> shares = tf.prior_check(sim.observational, outcome="died", covariates="all").summary()
    """
    chosen, others = narrowed(given, Options), _listed(given.priors)
    if chosen.treatment is None and (given.trial is not None or chosen.source is not None):
        raise InputError("Name the treatment column with `treatment`.")
    if isinstance(dataset := open_sources(given.data, given.trial, chosen)[0], JointDataset):
        raise InputError(NEEDS_ONE)
    shown = list(_distinct([AdaptivePrior(), _THESIS_PRIOR, chosen.prior, *others]).values())
    implied = tuple(implied_by(prior, dataset, chosen) for prior in shown)
    refitted = None
    if dataset.trial is not None if given.sensitivity is None else given.sensitivity:
        usable = [p for p in shown if not chosen.tabulated or isinstance(p, AdaptivePrior)]
        refitted = prior_sensitivity(dataset, chosen, _rescaled(chosen.prior) + usable)
    chance = chance_name(dataset.schema, median_outcome(dataset))
    return PriorCheck(chance, implied, refitted, Description.of(dataset))
