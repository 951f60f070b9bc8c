"""trialfuse graph: what a causal graph implies."""

import os
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from trialfuse.cli.outputs import Writes
from trialfuse.errors import InputError

Nodes = Annotated[list[str] | None, Parameter(negative=(), json_list=False)]


def graph(
    source: str,
    /,
    *,
    treatment: Nodes = None,
    outcome: Nodes = None,
    given: Nodes = None,
    adjust: Nodes = None,
    between: Nodes = None,
    latent: Nodes = None,
    max_sets: int = 10,
    draw: Annotated[Path | None, Writes(".svg")] = None,
    to: Literal["short", "dagitty", "dot", "svg"] | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Find a causal graph's formula for an effect, its adjustment sets and its boundaries.

    Separate several nodes with commas.

    Parameters
    ----------
    source
        A file, or the text itself in quotes: "Z -> X -> Y; Z <-> Y", or dagitty's format.
    treatment
        The nodes intervened on. Default: those marked as exposure.
    outcome
        The nodes to predict. Default: those marked as outcome.
    given
        The nodes to condition on, in the formula and in --between.
    adjust
        Covariates to check as an adjustment set. Default: those marked as adjusted.
    between
        Two nodes to check for separation.
    latent
        Unmeasured nodes, to be projected out.
    max_sets
        How many minimal adjustment sets to list.
    draw
        Write a drawing to this .svg file.
    to
        Print the graph in this format, in place of the answers.
    json
        Print the answers as one JSON object.
    """
    from trialfuse.graph import summary, syntax
    from trialfuse.graph.graph import Graph

    if to and (json or given or adjust or between):
        raise InputError("--to prints only the graph. Ask questions of it in another command.")
    text = graph_text(source)
    whole, marked = Graph.parse(text), syntax.read(text).roles
    if not whole.nodes:
        raise InputError("The graph has no measured nodes. Write edges as in 'Z -> X; X <-> Y'.")

    def names(option: list[str] | None, role: str = "") -> tuple[str, ...]:
        if option is None:
            return tuple(dict.fromkeys(marked.get(role, ())))
        parts = (
            part for value in option for part in ([value] if value in whole else value.split(","))
        )
        return tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))

    measured = whole.project(names(latent))
    causes, effects = names(treatment, "exposure"), names(outcome, "outcome")
    if to:
        writers = {
            "short": measured.__str__,
            "dagitty": measured.to_dagitty,
            "dot": measured.to_dot,
            "svg": lambda: measured.to_svg(causes, effects),
        }
        output = writers[to]().rstrip()
    else:
        # Marks that name only part of an effect ask nothing.
        whole_effect = bool(causes and effects)
        checks = adjust is not None or (whole_effect and marked["adjusted"])
        question = summary.Question(
            causes if whole_effect or treatment else (),
            effects,
            names(given),
            names(adjust, "adjusted") if checks else None,
            names(between),
            max_sets,
        )
        answers = summary.answer(measured, question)
        output = dumps(answers) if json else summary.describe(answers)
    if draw:
        measured.draw(draw, causes, effects)
    print(output)


def graph_text(source: str) -> str:
    path = os.path.expanduser(source)
    if not os.path.exists(path) and any(sign in source for sign in "<>{←→↔"):
        return source
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(
            f"Cannot read {source!r}: {error.strerror}. Give a file, or edges in quotes: 'X -> Y'."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source!r} is not UTF-8 text. Save it as UTF-8.") from error
