"""The class of each kind of outcome."""

from pkgutil import resolve_name
from typing import get_args

from trialfuse.outcomes.kinds import Kind
from trialfuse.outcomes.outcome import Outcome

OUTCOMES: dict[str, type[Outcome]] = {
    kind: resolve_name(f"trialfuse.outcomes.{kind}:{kind.capitalize()}") for kind in get_args(Kind)
}
FURTHER_ROLES = tuple(dict.fromkeys(role for each in OUTCOMES.values() for role in each.roles))
