"""The Markov boundary as a feature selector for scikit-learn."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from trialfuse.api.boundary import markov_boundary
from trialfuse.arrays import Mask
from trialfuse.columns.numeric import FEW_VALUES
from trialfuse.errors import InputError, warn
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.tables.roles import FamilyName
from trialfuse.tables.spelling import listed

Feature = str | int


class MarkovBoundarySelector(SelectorMixin, BaseEstimator):
    """Keeps the features in the Markov boundary of the target.

    Parameters
    ----------
    threshold
        Keep each feature whose inclusion probability reaches this. By default, keep the most
        probable subset.
    treatment, always, factors
        As in `markov_boundary`, by name or by position. The treatment is always kept.
    family
        By default, classes are unordered unless `levels` or an ordered categorical orders them,
        and fractions or many different whole numbers are continuous.
    levels, splines, interactions, prior, seed
        As in `markov_boundary`.

    Attributes
    ----------
    inclusion_
        Each feature's posterior probability of mattering.
    boundary_
        What `markov_boundary` returned, without the rows.
    """

    def __init__(
        self,
        threshold: float | None = None,
        *,
        treatment: Feature | None = None,
        always: Sequence[Feature] = (),
        factors: Sequence[Feature] = (),
        family: FamilyName | None = None,
        levels: Sequence[Any] | None = None,
        splines: bool = True,
        interactions: bool = True,
        prior: AdaptivePrior | NormalPrior | None = None,
        seed: int = 0,
    ) -> None:
        self.threshold = threshold
        self.treatment = treatment
        self.always = always
        self.factors = factors
        self.family = family
        self.levels = levels
        self.splines = splines
        self.interactions = interactions
        self.prior = prior
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` may have gaps and, if it is a frame, text and categories."""
        threshold = self.threshold
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"`threshold` must lie between 0 and 1, not {threshold!r}.")
        features, target = self._checked(X, y)
        names, outcome = list(features.columns), "target"
        while outcome in names:
            outcome = f"the {outcome}"
        treatment = next(iter(_named(self.treatment, names)), None)
        found = markov_boundary(
            features.assign(**{outcome: target}),
            outcome=outcome,
            treatment=treatment,
            covariates="all",
            always=_named(self.always, names),
            factors=_named(self.factors, names),
            trusted=[*names, outcome],  # a feature that gives the target away is the best one here
            splines=self.splines,
            interactions=self.interactions,
            prior=self.prior or AdaptivePrior(),
            seed=self.seed,
            **self._reading(target),
        )
        for finding in found.findings:
            if finding.severity == "warning" and finding.code != "control":
                warn(finding.message, stacklevel=2)
        self.boundary_ = type(found)(found.record, found.description)
        chances = {**found.inclusion, treatment: 1.0}
        self.inclusion_ = np.array([chances.get(name, 0.0) for name in names])
        best = np.array([name == treatment or name in found.covariates for name in names])
        self.support_ = best if threshold is None else self.inclusion_ >= threshold
        return self

    def _checked(self, X: Any, y: Any) -> tuple[pd.DataFrame, "pd.Series[Any]"]:
        """Both by position, whatever their indexes."""
        if hasattr(X, "columns"):  # its columns keep their own types
            validate_data(self, X, y, skip_check_array=True)
            table = X if isinstance(X, pd.DataFrame) else X.to_pandas()
        else:
            checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2}
            table = pd.DataFrame(validate_data(self, X, y, **checks)[0])
        target = y if isinstance(y, pd.Series) else pd.Series(column_or_1d(y, warn=True))
        check_consistent_length(table, target)
        usual = [f"x{place}" for place in range(table.shape[1])]
        names = [name.strip() for name in getattr(self, "feature_names_in_", usual)]
        table = table.set_axis(names, axis=1).reset_index(drop=True)
        return table, target.reset_index(drop=True).infer_objects()

    def _reading(self, target: "pd.Series[Any]") -> dict[str, Any]:
        """The target's family and levels. In scikit-learn the numbers of classes are only names."""
        ordered = isinstance(target.dtype, pd.CategoricalDtype) and target.cat.ordered
        classified = self.family in (None, "binary", "categorical", "table")
        if self.levels is not None or ordered or not classified:
            return {"family": self.family, "levels": self.levels}
        classes = sorted(target.dropna().unique().tolist(), key=str)
        if len(classes) == 2:
            return {"family": self.family, "levels": classes}
        numeric = target.dtype.kind in "iuf"
        measured = numeric and (len(classes) > FEW_VALUES or any(value % 1 for value in classes))
        usual = "continuous" if measured else "categorical"
        return {"family": self.family or usual}

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _named(features: Feature | Sequence[Feature] | None, names: list[str]) -> list[str]:
    if features is None:
        return []
    found: list[str] = []
    for feature in [features] if isinstance(features, str | int | np.integer) else features:
        if isinstance(feature, int | np.integer) and -len(names) <= feature < len(names):
            found.append(names[feature])
        elif feature in names:
            found.append(str(feature))
        else:
            raise InputError(f"{feature!r} is not the name or position of one of {listed(names)}.")
    return found
