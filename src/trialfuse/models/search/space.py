"""The subsets that a search ranges over, and the prior on them.

A subset is a row of booleans, one for each term: a group of columns that enters whole.
"""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, softplus
from trialfuse.models.basis import PRODUCT, REMAINDER, Basis
from trialfuse.models.products import Product

ALWAYS, NEVER = -2, -1

# The share of covariates that matter is Beta(1, SPARSITY), which controls multiplicity.
SPARSITY = 6.0
# The chance that a covariate which matters also curves, or also modifies the effect.
REFINEMENT_CHANCE = 0.1


@dataclass(frozen=True)
class Space:
    term_of_column: Ints  # (columns,): a term, ALWAYS or NEVER
    covariates: Ints  # (terms,)
    kinds: Ints  # (terms,): places in KINDS; main effects come first
    parents: Ints  # (terms,): the main effect that a term needs, or ALWAYS
    log_size_prior: Floats  # the log prior of one set of main effects, by their number
    # The prior's, of each other term where it is allowed.
    log_odds: Floats = field(default_factory=lambda: np.empty(0))
    # The last terms. They need no main effect, since covariates may act only together.
    products: tuple[Product, ...] = ()

    def __len__(self) -> int:
        return len(self.covariates)

    @property
    def main_count(self) -> int:
        return len(self.log_size_prior) - 1

    @cached_property
    def columns_of_terms(self) -> list[Ints]:
        order = np.argsort(self.term_of_column, kind="stable")
        edges = np.searchsorted(self.term_of_column[order], np.arange(len(self) + 1)).tolist()
        return [order[first:last] for first, last in itertools.pairwise(edges)]

    @staticmethod
    def _lookup(states: Mask, terms: Ints) -> Mask:
        extended = np.zeros((len(states), states.shape[1] + 2), dtype=bool)
        extended[:, :-2], extended[:, ALWAYS] = states, True
        return extended.take(terms, axis=1)

    def given(self, certain: Mask) -> "Space":
        """The space of the other terms, when these are in but hold no columns."""
        rest = np.flatnonzero(~certain)
        number = np.append(np.cumsum(~certain) - 1, [ALWAYS, NEVER])
        gone = np.append(certain, [False, False])
        columns = np.where(gone, NEVER, number)[self.term_of_column]
        parents = np.where(gone, ALWAYS, number)[self.parents[rest]]
        sizes = self.log_size_prior[certain[: self.main_count].sum() :]
        return replace(
            self,
            term_of_column=columns,
            covariates=self.covariates[rest],
            kinds=self.kinds[rest],
            parents=parents,
            log_size_prior=sizes,
            log_odds=self.log_odds[~certain[self.main_count :]],
            products=tuple(itertools.compress(self.products, ~certain[self.kinds >= PRODUCT])),
        )

    def columns_added_by(self, terms: Mask) -> Ints:
        """The columns of these terms, without those that every subset holds."""
        return np.flatnonzero(self.column_masks(terms[None])[0] & (self.term_of_column >= 0))

    def column_masks(self, states: Mask) -> Mask:
        return self._lookup(states, self.term_of_column)

    def columns(self, states: Mask) -> Ints:
        """(subsets, widest): each subset's columns, then the padding column."""
        return padded_columns(self.column_masks(states))

    def allowed(self, states: Mask) -> Mask:
        """(subsets, terms): the terms whose main effect is there, or that need none."""
        return self._lookup(states, self.parents)

    def shifted(self, shifts: Mapping[int, float]) -> "Space":
        """With these added to the prior log odds of terms, each named by one of its columns."""
        log_odds = self.log_odds.copy()
        for column, shift in shifts.items():
            if (term := self.term_of_column[column]) >= self.main_count:
                log_odds[term - self.main_count] += shift
        return replace(self, log_odds=log_odds)

    def log_prior(self, states: Mask) -> Floats:
        mains = self.main_count
        allowed, chosen = self.allowed(states)[:, mains:], states[:, mains:]
        value = (
            self.log_size_prior[states[:, :mains].sum(axis=1)]
            + chosen @ self.log_odds
            - allowed @ softplus(self.log_odds)
        )
        return np.where((chosen & ~allowed).any(axis=1), -np.inf, value)

    def prior_log_odds(self, states: Mask) -> Floats:
        """(subsets, terms): of each term given the others, a main effect without refinements."""
        mains = self.main_count
        others = states[:, :mains].sum(axis=1, keepdims=True) - states[:, :mains]
        odds = np.empty(states.shape)
        odds[:, :mains], odds[:, mains:] = np.diff(self.log_size_prior)[others], self.log_odds
        return odds - self.over_refinements(softplus(odds[:1]))

    def over_refinements(self, values: Floats | Mask) -> Floats:
        """(subsets, terms): at each main effect the sum of `values` over its refinements."""
        sums = np.zeros(values.shape)
        for terms in self._refinements:
            sums[:, self.parents[terms]] += values[:, terms]
        return sums

    @cached_property
    def _refinements(self) -> list[Ints]:
        found = [np.flatnonzero((self.kinds == k) & (self.parents >= 0)) for k in (1, 2)]
        return [terms for terms in found if len(terms)]

    @cached_property
    def families(self) -> Ints:
        """(main effects, 3): each main effect with its refinements; -1 where it has none."""
        table = np.full((self.main_count, PRODUCT), -1)
        table[:, 0] = np.arange(self.main_count)
        for terms in self._refinements:
            table[self.parents[terms], self.kinds[terms]] = terms
        return table


def padded_columns(masks: Mask) -> Ints:
    widths = masks.sum(axis=1)
    columns = np.full((len(masks), widths.max()), masks.shape[1])
    columns[np.arange(columns.shape[1]) < widths[:, None]] = np.flatnonzero(masks) % masks.shape[1]
    return columns


def size_prior(count: int) -> Floats:
    """The log prior of one subset of `count` covariates, by its size.

    People list covariates because they expect some to matter. So the empty set gets only an even
    share among the sizes, and the other sizes divide the rest as a beta-binomial does.
    """
    size = np.arange(1, count)
    steps = np.log((size + 1) / (count - size - 1 + SPARSITY))
    one = np.log(SPARSITY / ((count + 1) * (count - 1 + SPARSITY)))
    return np.append(-np.log1p(count), one + np.append(0.0, np.cumsum(steps)))[: count + 1]


def search_space(
    basis: Basis,
    always: Collection[int] = (),
    unavailable: Collection[int] = (),
    learned: bool = True,
) -> Space:
    """Every term of the basis, less those of the `unavailable` covariates. Without `learned`, it
    also lacks the products and the remainder, which the observational outcomes chose."""
    owners, kinds, count = basis.owners, basis.kinds, max(len(basis.centres), 1)
    never = np.isin(owners, list(unavailable)) | np.isin(basis.partners, list(unavailable))
    never |= (kinds >= PRODUCT) & (not learned)
    forced = (kinds < 0) | (kinds >= REMAINDER) | ((kinds == 0) & np.isin(owners, list(always)))
    free, multiplied = ~never & ~forced & (kinds < PRODUCT), ~never & (basis.product_of >= 0)
    keys, terms = np.unique(kinds[free] * count + owners[free], return_inverse=True)
    term_of_column = np.where(never, NEVER, ALWAYS)
    term_of_column[free] = terms
    kind, covariate = np.divmod(keys, count)
    mains = int(np.sum(kind == 0))
    main_of = np.full(count, ALWAYS)
    main_of[covariate[:mains]] = np.arange(mains)
    parents = np.where(kind == 0, ALWAYS, main_of[covariate])
    places, firsts, products = np.unique(
        basis.product_of[multiplied], return_index=True, return_inverse=True
    )
    term_of_column[multiplied] = len(keys) + products
    offered = tuple(basis.products[place] for place in places.tolist())
    refinement = np.log(REFINEMENT_CHANCE / (1 - REFINEMENT_CHANCE))
    return Space(
        term_of_column,
        np.append(covariate, owners[multiplied][firsts]),
        np.append(kind, kinds[multiplied][firsts]),
        np.append(parents, np.full(len(places), ALWAYS)),
        size_prior(mains),
        np.array([refinement] * (len(keys) - mains) + [each.log_odds for each in offered]),
        offered,
    )


def subsets_of(basis: Basis, columns: Ints, always: Collection[int] = ()) -> Space:
    """The subsets of one model's covariates, each with all its terms, under a uniform prior."""
    owners = basis.owners[columns]
    free = (owners >= 0) & ~np.isin(owners, list(always))
    covariates, terms = np.unique(owners[free], return_inverse=True)
    term_of_column = np.full(basis.width, NEVER)
    term_of_column[columns] = ALWAYS
    term_of_column[columns[free]] = terms
    count = len(covariates)
    uniform = np.full(count + 1, -count * np.log(2.0))
    return Space(term_of_column, covariates, np.zeros(count, int), np.full(count, ALWAYS), uniform)
