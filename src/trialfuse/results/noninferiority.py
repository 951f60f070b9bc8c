"""The worst effect that a trial of non-inferiority accepts."""

import math

from trialfuse.errors import InputError
from trialfuse.options import Options
from trialfuse.outcomes.outcome import Outcome


def worst_acceptable(options: Options, outcome: Outcome) -> float | None:
    """On the headline's scale, or for a ratio its log: 1.25 and 0.8 are the same loss."""
    if (loss := options.noninferiority) is None:
        return None
    if not outcome.is_ordered:
        raise InputError(
            f"{outcome.name!r} has unordered levels, so no arm is worse. Order them with `levels`,"
            " or leave out `noninferiority`."
        )
    if outcome.headline.is_ratio:
        if not (loss := abs(math.log(loss))):
            raise InputError("The headline is a ratio, so give `noninferiority` as one, like 1.25.")
    elif loss >= outcome.range[1] - outcome.range[0]:
        raise InputError(
            f"`noninferiority` of {loss:g} is more than {outcome.name!r} can change. Give it in"
            " the outcome's own units: five percentage points are 0.05."
        )
    return -loss if options.direction == "higher" else loss
