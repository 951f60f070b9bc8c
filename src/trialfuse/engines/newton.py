"""Newton's method and Laplace's integral, for a batch of log densities at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def plus_diagonal(matrices: Floats, diagonals: Floats) -> Floats:
    result = matrices.copy()
    np.einsum("...ii->...i", result)[...] += diagonals
    return result


def positive_definite(matrices: Floats) -> Floats:
    """Matrices with negative curvature reversed, so that a Newton step stays uphill and short."""
    sizes = np.sqrt(np.abs(np.einsum("...ii->...i", matrices)))
    sizes = np.where(sizes > 0, sizes, 1.0)
    outer = sizes[..., None] * sizes[..., None, :]
    values, vectors = np.linalg.eigh(matrices / outer)
    return (vectors * np.maximum(np.abs(values), 1e-10)[..., None, :]) @ vectors.mT * outer


def cholesky(matrices: Floats) -> Floats:
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:  # rounding, where columns are collinear and the prior is wide
        return np.linalg.cholesky(positive_definite(matrices))


def inverse_lower(factors: Floats) -> Floats:
    """The inverses of lower triangular matrices. By halves, most of the work is matrix products,
    which are several times faster than NumPy's general inverse."""
    half = factors.shape[-1] // 2
    if half < 10:
        return np.linalg.inv(factors)
    result = np.zeros(factors.shape)
    upper = result[..., :half, :half] = inverse_lower(factors[..., :half, :half])
    lower = result[..., half:, half:] = inverse_lower(factors[..., half:, half:])
    result[..., half:, :half] = -lower @ (factors[..., half:, :half] @ upper)
    return result


def whitened(
    matrices: Floats, vectors: Floats, diagonals: Floats | None = None
) -> tuple[Floats, Floats]:
    """Half of v' M⁻¹ v and half of log det M, where M has the `diagonals` added."""
    diagonals = np.zeros(vectors.shape) if diagonals is None else diagonals
    size = matrices.shape[-1]
    if size == 1:
        pivot = np.maximum(matrices[..., 0, 0] + diagonals[..., 0], 1e-300)
        return 0.5 * vectors[..., 0] ** 2 / pivot, 0.5 * np.log(pivot)
    # Bordering the matrix with the vector makes the factorization do the triangular solve.
    bordered = np.empty((*diagonals.shape[:-1], size + 1, size + 1))
    bordered[..., :size, :size] = matrices
    bordered[..., size, :size] = bordered[..., :size, size] = vectors
    bordered[..., size, size] = 1e100
    np.einsum("...ii->...i", bordered)[..., :size] += diagonals
    try:
        factor = np.linalg.cholesky(bordered)
    except np.linalg.LinAlgError:
        bordered[..., :size, :size] = positive_definite(bordered[..., :size, :size])
        bordered[..., size, size] = 1e300
        factor = np.linalg.cholesky(bordered)
    solved, pivots = factor[..., size, :size], np.einsum("...ii->...i", factor)[..., :size]
    return 0.5 * np.vecdot(solved, solved), np.log(pivots).sum(axis=-1)


@dataclass(frozen=True)
class Quadratic:
    """A batch of functions `constant + linear·x - x·information·x / 2`."""

    constant: Floats  # (batch,)
    linear: Floats  # (batch, k)
    information: Floats  # (batch, k, k)

    @staticmethod
    def around(points: Floats, value: Floats, gradient: Floats, information: Floats) -> "Quadratic":
        pull = times(information, points)
        constant = value - np.vecdot(gradient + 0.5 * pull, points)
        return Quadratic(constant, gradient + pull, information)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(
            self.constant + other.constant,
            self.linear + other.linear,
            self.information + other.information,
        )

    def __getitem__(self, index: Ints | Mask | slice) -> "Quadratic":
        return Quadratic(self.constant[index], self.linear[index], self.information[index])

    def __setitem__(self, index: Ints | slice, other: "Quadratic") -> None:
        self.constant[index] = other.constant
        self.linear[index] = other.linear
        self.information[index] = other.information

    @staticmethod
    def zeros(batch: int, size: int) -> "Quadratic":
        return Quadratic(np.zeros(batch), np.zeros((batch, size)), np.zeros((batch, size, size)))

    def value(self, points: Floats) -> Floats:
        pull = times(self.information, points)
        return self.constant + np.vecdot(self.linear - 0.5 * pull, points)


def maximize(
    expand: Callable[[Ints, Floats], Quadratic],
    starts: Floats,
    ridge: Callable[[Ints, Quadratic, Floats], Floats] | None = None,
    tolerance: float = 1e-4,
    most_steps: int = 100,
) -> tuple[Floats, Quadratic]:
    """The modes of a batch of concave functions, and their expansions there.

    `expand(members, points)` gives the second-order expansions of some members of the batch.
    `ridge(members, expansions, points)` gives the diagonal precision of a normal prior, which may
    adapt as the search goes; the returned expansions leave it out. A member stops when a further
    step would gain less than `tolerance`.
    """
    members = np.arange(len(starts))
    points, steps, ridges = starts.copy(), np.zeros_like(starts), np.zeros_like(starts)
    heights = np.full(len(starts), -np.inf)
    best = Quadratic.zeros(*starts.shape)
    for iteration in range(most_steps):
        tried = points[members] + steps[members]
        with np.errstate(over="ignore", invalid="ignore"):  # an overshoot is rejected below
            found = expand(members, tried)
            value = found.value(tried)
            height = value - 0.5 * np.vecdot(ridges[members] * tried, tried)
        rose = height >= heights[members] - 1e-11 * np.abs(height)
        rose &= np.isfinite(height)
        steps[members[~rose]] *= 0.3
        if not rose.any():
            continue
        moved, found, tried = members[rose], found[rose], tried[rose]
        points[moved], best[moved] = tried, found
        if ridge is not None and iteration < 40:  # a prior that never settles is frozen
            ridges[moved] = ridge(moved, found, tried)
        heights[moved] = value[rose] - 0.5 * np.vecdot(ridges[moved] * tried, tried)
        curvature = plus_diagonal(
            found.information * (1 + 1e-13 * np.eye(tried.shape[1])), ridges[moved]
        )
        gradient = found.linear - times(found.information, tried) - ridges[moved] * tried
        steps[moved] = solve(curvature, gradient)
        settled = 0.5 * np.vecdot(gradient, steps[moved]) < tolerance
        # Under separation the function is flat while its curvature still changes quickly.
        settled &= np.abs(steps[moved]).max(axis=1) < max(0.03, 3 * tolerance**0.5)
        points[moved[settled]] += steps[moved[settled]]
        members = np.concatenate([members[~rose], moved[~settled]])
        if not len(members):
            break
    return points, best
