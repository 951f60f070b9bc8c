"""The kinds of outcome, by name. Light to import, for the command line.

Each name is a module beside this one, which holds an `Outcome` of that name, capitalized.
"""

from typing import Literal

Kind = Literal[
    "binary",
    "ordinal",
    "categorical",
    "continuous",
    "count",
    "amount",
    "survival",
]
