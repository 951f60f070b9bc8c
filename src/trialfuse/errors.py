"""The exceptions that callers are meant to catch, and the warning that they may filter."""

import warnings


class Caution(UserWarning):
    """Said by trialfuse to its user. The command line shows no other warning."""


def warn(message: str, stacklevel: int = 1) -> None:
    warnings.warn(message, Caution, stacklevel + 1)  # noqa: TID251


class InputError(ValueError):
    """Something that the user can mend. The message names the cause and the mend."""


class NotIdentifiable(InputError):
    """The graph does not determine the effect from observational data.

    `hedge` holds the two nested sets of nodes that prove it (Shpitser and Pearl 2006).
    """

    def __init__(self, message: str, hedge: tuple[frozenset[str], frozenset[str]]) -> None:
        super().__init__(message)
        self.hedge = hedge

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (str(self), self.hedge)
