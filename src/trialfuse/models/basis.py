"""Terms to columns. Centres, scales, knots and codes are fixed once, for both tables.

The columns are: the intercept, the arms, each covariate's main effect, the splines, the
interactions, the products, the remainder, and last a column of zeros that pads subsets of unequal
width.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.models import splines
from trialfuse.models.forests import FOLDS
from trialfuse.models.products import Part, Product
from trialfuse.models.remainder import Remainder

KINDS = (
    "main",
    "spline",
    "interaction",
    "product",
    "modifying product",
    "remainder",
    "modifying remainder",
)
MAIN, SPLINE, INTERACTION, PRODUCT, MODIFYING_PRODUCT, REMAINDER, MODIFYING_REMAINDER = range(7)


@dataclass(frozen=True)
class Basis:
    centres: Floats  # (covariates,), of the numeric ones
    spreads: Floats  # (covariates,)
    codes: dict[int, Floats]  # by factor: (columns, levels)
    arm_codes: Floats  # (arms - 1, arms)
    arm_shares: Floats  # (arms,), in the observational table
    curved: Ints  # covariates with a spline
    curves: splines.Splines
    modifying: Ints  # covariates with an interaction
    standardized: bool  # False keeps the columns' own units and dummy codes
    trial_only: Ints  # covariates that the observational table lacks
    expected: Floats  # their main columns, regressed on all main columns and the intercept
    # By wide factor: the posterior deviations of its `codes`. Both end with the unknown level.
    level_errors: dict[int, Floats] = field(default_factory=dict)
    products: tuple[Product, ...] = ()
    remainder: Remainder | None = None

    @cached_property
    def _main_owners(self) -> Ints:
        widths = np.ones(len(self.centres), dtype=np.intp)
        widths[list(self.codes)] = [len(code) for code in self.codes.values()]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def _modified(self) -> Ints:
        """The main columns that are multiplied by the arms' codes."""
        return np.flatnonzero(np.isin(self._main_owners, self.modifying))

    @cached_property
    def _owners_by_kind(self) -> tuple[Ints, Ints, Ints]:
        return (
            self._main_owners,
            np.repeat(self.curved, splines.WIDTH),
            np.repeat(self._main_owners[self._modified], len(self.arm_codes)),
        )

    @property
    def base_width(self) -> int:
        """The intercept and the arms, which every subset holds."""
        return self.arm_codes.shape[1]

    def columns_of(self, part: Part) -> Ints:
        start = self.base_width + part.spline * len(self._main_owners)
        return start + np.flatnonzero(self._owners_by_kind[part.spline] == part.covariate)

    def factors_of(self, product: Product) -> list[Ints]:
        """The sets of columns that a product multiplies."""
        arms = [np.arange(1, self.base_width)] * product.by_arm
        return [*map(self.columns_of, product.parts), *arms]

    @cached_property
    def _factors(self) -> list[list[Ints]]:
        return list(map(self.factors_of, self.products))

    @cached_property
    def _layout(self) -> Ints:
        """(4, columns): each column's kind, covariate, second covariate and product, or -1."""
        kinds = np.repeat([-1, 0, 1, 2], [self.base_width, *map(len, self._owners_by_kind)])
        additive = np.full((4, len(kinds)), -1)
        additive[0], additive[1, self.base_width :] = kinds, np.concatenate(self._owners_by_kind)
        learned = []
        for place, (product, factors) in enumerate(zip(self.products, self._factors, strict=True)):
            kind = MODIFYING_PRODUCT if product.by_arm else PRODUCT
            learned += [(kind, *(*product.covariates, -1)[:2], place)] * prod(map(len, factors))
        surfaces = self.remainder.surfaces if self.remainder else ()
        last = [MODIFYING_REMAINDER if surface.code else REMAINDER for surface in surfaces]
        learned += [(kind, -1, -1, -1) for kind in last]
        return np.hstack([additive, np.array(learned, dtype=np.intp).reshape(-1, 4).T])

    @property
    def kinds(self) -> Ints:
        """(columns,): each column's place in KINDS; -1 for the intercept and the arms."""
        return self._layout[0]

    @property
    def owners(self) -> Ints:
        """(columns,): the covariate behind each; -1 for the intercept, arms and remainder."""
        return self._layout[1]

    @property
    def partners(self) -> Ints:
        """(columns,): the second covariate of a pair, or -1."""
        return self._layout[2]

    @property
    def product_of(self) -> Ints:
        """(columns,): the place in `products`, or -1."""
        return self._layout[3]

    @cached_property
    def modifies(self) -> Mask:
        """(columns,): those that let the effect vary between people."""
        return np.isin(self.kinds, (INTERACTION, MODIFYING_PRODUCT, MODIFYING_REMAINDER))

    @property
    def kind_names(self) -> list[str]:
        return [(*KINDS, "base")[kind] for kind in self.kinds.tolist()]

    @property
    def width(self) -> int:
        """The number of columns, which is also the index of the padding column."""
        return len(self.owners)

    def covariates_in(self, columns: Ints) -> Mask:
        """(subsets, covariates): those behind each subset's columns, which may be padded."""
        masks = np.zeros((len(columns), len(self.centres) + 1), dtype=bool)
        for owners in (self.owners, self.partners):
            np.put_along_axis(masks, np.append(owners, -1)[columns], True, axis=1)
        return masks[:, :-1]

    def read_by(self, columns: Ints) -> Ints:
        """The covariates that these columns depend on."""
        read = self.covariates_in(columns[None])[0]
        if self.remainder and (self.kinds[columns] >= REMAINDER).any():
            read |= self.covariates_in(self.remainder.features.columns[None])[0]
            read[self.remainder.features.covariates] = True
        return np.flatnonzero(read | read[self.trial_only].any())

    def narrowed(self, columns: Ints) -> tuple["Basis", Ints]:
        """The basis without the costly columns that `columns` do not need, and their places in
        it."""
        used = np.isin(np.arange(self.width), columns)
        remainder = self.remainder if used[self.kinds >= REMAINDER].any() else None
        if remainder:
            used[remainder.features.columns] = True
        products = np.unique(self.product_of[used & (self.product_of >= 0)]).tolist()
        for place in products:
            used[np.concatenate(self._factors[place])] = True
        curved, modifying = (self.owners[used & (self.kinds == kind)] for kind in (1, 2))
        kept = (self.kinds <= 0) | np.isin(self.product_of, products)
        for kind, owners in ((1, curved), (2, modifying)):
            kept |= (self.kinds == kind) & np.isin(self.owners, owners)
        kept[self.kinds >= REMAINDER] = bool(remainder)
        places, curves = np.append(0, np.cumsum(kept)), np.isin(self.curved, curved)
        if remainder:
            features = replace(remainder.features, columns=places[remainder.features.columns])
            remainder = replace(remainder, features=features)
        basis = replace(
            self,
            curved=self.curved[curves],
            curves=splines.Splines(self.curves.knots[curves], self.curves.mixing[curves]),
            modifying=np.unique(modifying),
            products=tuple(self.products[place] for place in products),
            remainder=remainder,
        )
        return basis, places[columns]

    def distances(self, values: Floats) -> Floats:
        """(rows,): from the centre, in the main columns."""
        main = self.main_with_gaps(values, 0.0)[0]
        return np.sqrt(np.einsum("cr,cr->r", main, main))

    def folds(self, values: Floats) -> Ints:
        """(rows,): the remainder's folds, from far digits of each row's distance from the centre.
        So a row has one fold in any batch, order, units or spelling, and shares it with its
        repeats."""
        return (1e6 * self.distances(values) % FOLDS).astype(np.intp)

    def held_out(self, values: Floats) -> Iterator[tuple["Basis", Ints | slice]]:
        """Observational rows by fold, each with the basis whose remainder never saw them."""
        if self.remainder is None:
            yield self, slice(None)
            return
        yield from self.by_fold(self.folds(values))

    def by_fold(self, folds: Ints) -> Iterator[tuple["Basis", Ints]]:
        assert self.remainder is not None
        for fold in np.unique(folds).tolist():
            remainder = self.remainder.without(fold)
            yield replace(self, remainder=remainder), np.flatnonzero(folds == fold)

    @cached_property
    def _fitted_terms(self) -> tuple["Basis", Ints]:
        assert self.remainder is not None
        return replace(self, remainder=None).narrowed(self.remainder.features.columns)

    def features(self, values: Floats) -> Floats:
        """(features, rows): what the remainder reads."""
        assert self.remainder is not None
        read, (terms, columns) = self.remainder.features, self._fitted_terms
        chosen = read.covariates
        covariates = (values[chosen] - self.centres[chosen, None]) / self.spreads[chosen, None]
        for factor, ranks in read.ranks.items():
            covariates[chosen == factor] = ranks[values[factor].astype(np.intp)]
        by_arm = {
            arm: terms.matrix(values, np.full(values.shape[1], arm))[columns]
            for arm in set(read.arms.tolist())
        }
        means = [s @ by_arm[arm] for s, arm in zip(read.slopes, read.arms.tolist(), strict=True)]
        return np.vstack([covariates, *means])

    def main_columns(self, values: Floats, out: Floats) -> None:
        numeric = np.ones(len(values), dtype=bool)
        numeric[list(self.codes)] = False
        first = np.searchsorted(self._main_owners, np.arange(len(values)))
        centres, spreads = self.centres[:, None], self.spreads[:, None]
        if not self.standardized:
            out[first] = values
        elif self.codes:
            out[first[numeric]] = (values[numeric] - centres[numeric]) / spreads[numeric]
        else:
            np.multiply(np.subtract(values, centres, out=out), 1.0 / spreads, out=out)
        for covariate, code in self.codes.items():
            place = slice(first[covariate], first[covariate] + len(code))
            out[place] = code.take(values[covariate].astype(np.intp), axis=1)

    def filled(self, values: Floats) -> Floats:
        """With a plain value in each gap: the centre, or a factor's first level."""
        plain = self.centres.copy()
        plain[list(self.codes)] = 0.0
        return np.where(np.isnan(values), plain[:, None], values)

    def main_with_gaps(self, values: Floats, fill: float) -> tuple[Floats, Ints]:
        """The main columns with `fill` in their covariates' gaps, and each column's covariate."""
        gaps, main = np.isnan(values), np.empty((len(self._main_owners), values.shape[1]))
        self.main_columns(np.where(gaps, 0.0, values), out=main)
        main[gaps[self._main_owners]] = fill
        return main, self._main_owners

    def matrix(self, values: Floats, arm: Ints, observational: bool = False) -> Floats:
        """(width + 1, rows) from values without gaps.

        A covariate that only the trial has enters as its residual on the others, so that they
        keep one meaning in both tables, and the observational rows take its expectation, zero.
        """
        matrix = np.empty((self.width + 1, len(arm)))
        edges = accumulate([0, self.base_width, *map(len, self._owners_by_kind)])
        base, main, curved, modified = (matrix[a:b] for a, b in pairwise(edges))
        base[0], base[1:], matrix[-1] = 1.0, self.arm_codes.take(arm, axis=1), 0.0
        self.main_columns(values, out=main)
        if len(self.trial_only):
            lone = np.isin(self._main_owners, self.trial_only)
            guess = self.expected[:, 1:] @ main + self.expected[:, :1]
            main[lone] = 0.0 if observational else main[lone] - guess
        if len(self.curved):
            centres, spreads = self.centres[self.curved, None], self.spreads[self.curved, None]
            curved[:] = self.curves.columns((values[self.curved] - centres) / spreads)
        if len(modified):
            shape = (len(self._modified), len(self.arm_codes), len(arm))
            np.multiply(main[self._modified, None], base[1:], out=modified.reshape(shape))
        end = self.base_width + len(main) + len(curved) + len(modified)
        for product, factors in zip(self.products, self._factors, strict=True):
            columns = product.of([matrix[at[0] : at[-1] + 1] for at in factors])
            matrix[end : (end := end + len(columns))] = columns
        if self.remainder:
            found = self.remainder.values(self.features(values))
            for place, (surface, value) in enumerate(found, start=end):
                matrix[place] = base[surface.code] * value / surface.spread
        return matrix
