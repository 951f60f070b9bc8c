"""The user's thresholds, on the outcome's scale: of non-inferiority, and of the bias."""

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
    else:
        outcome.check_change("noninferiority", loss)
    return -loss if options.direction == "higher" else loss


def check_scales(options: Options, outcome: Outcome) -> None:
    """Refuses a margin or a bound that is off the outcome's scale."""
    outcome.check_change("margin", options.margin)
    outcome.check_change("max_bias", options.max_bias)
    worst_acceptable(options, outcome)
