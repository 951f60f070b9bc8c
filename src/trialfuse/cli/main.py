"""The entry point. Results go to standard output, progress to standard error; bad input exits 2."""

import errno
import io
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext

from cyclopts import App, CycloptsError, UnusedCliTokensError

from trialfuse import __version__
from trialfuse.cli.bars import showing_progress
from trialfuse.cli.common import discard_output
from trialfuse.cli.flags import own_flags, with_flags
from trialfuse.cli.outputs import guarded
from trialfuse.errors import Caution, InputError

# Each is the function of its name in the module of its name, imported only when it is used.
_COMMANDS = {
    "demo": "See two analyses of simulated data: a sound registry and a confounded one.",
    "check": "See how the data are read, and what is wrong with them.",
    "fit": "Combine an observational table with a trial.",
    "predict": "Predict outcomes and benefits for new people from a saved model.",
    "policy": "Decide whom to give which arm, under a cost or a budget.",
    "boundary": "Find the covariates that matter for the outcome.",
    "regress": "Fit one Bayesian regression, with its evidence.",
    "validate": "Cross-validate on the trial: did borrowing help?",
    "sensitivity": "See the effect under each assumed bias of the observational table.",
    "plan": "Plan a trial from the observational table: power, errors and patients saved.",
    "prior-check": "See what a prior implies, and whether the answer depends on it.",
    "model-check": "Check the model against the data.",
    "graph": "Find what a causal graph implies: formulas, adjustment sets and boundaries.",
    "simulate": "Write a simulated registry and trial, with the truth behind them.",
    "study": "Repeat simulations over a grid, with Monte Carlo errors.",
}


def _app() -> App:
    app = App(
        name="trialfuse",
        help="Combine a large observational table with a small randomized trial.",
        version=__version__,
        help_format="plaintext",
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        module = name.replace("-", "_")
        app.command(f"trialfuse.cli.{module}:{module}", name=name, help=summary, sort_key=place)
    return app


def _say(message: object) -> None:
    lines = with_flags(str(message)).splitlines()
    text = "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
    print(f"trialfuse: {text}", file=sys.stderr)


def _show_cautions(message: object, category: type, *_: object, **__: object) -> None:
    """The libraries' warnings are for programmers, who can ask for them with Python's -W."""
    if issubclass(category, Caution) or sys.warnoptions:
        _say(message)


def _become_a_program() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to clean up as Ctrl-C does
    logging.getLogger().addHandler(logging.NullHandler())  # mici logs Ctrl-C with a traceback
    sys.unraisablehook = lambda _: None  # openpyxl's writers complain when they are cut short


def _run(arguments: Sequence[str] | None) -> object:
    command, call, _ = _app().parse_args(
        arguments, exit_on_error=False, print_error=False, help_on_error=False
    )
    named = (p.name for p in call.signature.parameters.values() if p.kind is p.KEYWORD_ONLY)
    own_flags.set({name for name in named if name not in _COMMANDS})
    with guarded(call), showing_progress() if arguments is None else nullcontext():
        return command(*call.args, **call.kwargs)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file can hold what a terminal cannot show
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if arguments is None:
        _become_a_program()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_cautions
            status = _run(arguments)
        sys.stdout.flush()
    except UnusedCliTokensError as error:
        _say(f"{error} Join a list with commas and no spaces, and quote a name that has spaces.")
        return 2
    except (InputError, CycloptsError) as error:
        _say(error)
        return 2
    except KeyboardInterrupt:
        _say("stopped.")
        return 130
    except MemoryError:
        _say("Out of memory. Name fewer covariates, or give Parquet and a lower `memory`.")
        return 2
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.ENOSPC):
            discard_output()
        if error.errno == errno.EPIPE:  # the reader has seen enough
            return 141
        _say(f"Cannot use {error.filename or 'the output'}: {error.strerror or error}.")
        return 2
    return status if isinstance(status, int) else 0
