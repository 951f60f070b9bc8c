"""The `model-check` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from trialfuse.cli.common import FitArguments, Json, emit, keywords, show, tables_of
from trialfuse.cli.outputs import Writes
from trialfuse.errors import InputError
from trialfuse.files import FIGURE_ENDINGS, write_figure


def model_check(
    data: Path,
    trial: Path | None = None,
    /,
    *more: Annotated[Path, Parameter(show=False)],  # to be refused in the library's words
    options: FitArguments = None,
    check: Literal["posterior", "proportional-odds"] | None = None,
    plot: Annotated[Path | None, Writes(*FIGURE_ENDINGS)] = None,
    json: Json = False,
) -> None:
    """Check the model against the data: posterior predictive checks, and proportional odds.

    Parameters
    ----------
    data
        The observational table. Alone, it is checked under the model that `regress` fits.
    trial
        The randomized trial. Both tables are then checked under the model that `fit` finds.
    check
        Run only this check. By default, all that apply.
    plot
        Write the figure of --check, or of the posterior check, to this .png, .svg or .pdf file.
    """
    import trialfuse as tf
    from trialfuse.options import ModelOptions

    given, (first, trial) = keywords(options), tables_of([data, trial, *more], options)
    model: Any
    if trial or "source" in given:
        model = tf.fit(first, trial, **given)
    elif given.get("family") == "table":
        raise InputError("A table of counts is checked as part of a fit. Give the trial too.")
    else:
        fields = ModelOptions.__dataclass_fields__
        model = tf.regress(first, **{name: given[name] for name in given if name in fields})
    found = {}
    if check != "proportional-odds":
        found["posterior_check"] = model.posterior_check()
    if check == "proportional-odds" or (check is None and model.description.schema.has_cuts):
        found["proportional_odds"] = model.check_proportional_odds()
    if json:
        from json import dumps

        emit(dumps({name: each.to_dict() for name, each in found.items()}, indent=2))
    else:
        from trialfuse.report.layout import page
        from trialfuse.report.text import data_section

        show(page([*map(str, found.values()), data_section(model.description)]), json=False)
    if plot:
        write_figure(next(iter(found.values())).plot(), plot)
