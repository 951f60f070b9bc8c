"""The kinds of outcome, by the name that the `family` option gives them."""

from trialfuse.outcomes.binary import Binary
from trialfuse.outcomes.categorical import Categorical
from trialfuse.outcomes.continuous import Continuous
from trialfuse.outcomes.ordinal import Ordinal
from trialfuse.outcomes.outcome import Outcome

OUTCOMES: dict[str, type[Outcome]] = {
    outcome.kind: outcome for outcome in (Binary, Ordinal, Categorical, Continuous)
}
