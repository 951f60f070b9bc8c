"""The data checks' findings for someone who did not run the analysis: labels, and no options."""

import ast
import re

from trialfuse.column import Column
from trialfuse.report.labels import labels_of
from trialfuse.results.description import Description
from trialfuse.results.labels import Labels
from trialfuse.tables.findings import Finding

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_LEVEL = rf"{_QUOTED}|[\w.+-]*\w"
_MENTION = re.compile(rf"({_QUOTED})(?: = ({_LEVEL}))?|\bin arm ({_LEVEL})")
_OPTION = re.compile(r"`|\w=")
# The answer and the flow of participants say these.
_SAID = ("control", "event", "gaps", "no_outcome", "no_treatment", "no_weight", "order")
# Where what matters to a reader shares its sentence with the analyst's mend.
_ENDINGS = {
    "post_treatment": "If it was measured after treatment, the answer may be biased.",
    "shared_measurement": "If so, the interval is too narrow.",
}


def _value(text: str) -> str:
    try:
        return str(ast.literal_eval(text))
    except (SyntaxError, ValueError):
        return text


def reworded(text: str, labels: Labels, ending: str = "", about: str = "") -> str:
    """The sentences before the first that names an option, or the first and an `ending`. Quoted
    text is the user's own: a column, or a level of the one that it is `about`."""
    masked = re.sub(_QUOTED, lambda quoted: "'" * len(quoted[0]), text)
    ends = [found.end() for found in re.finditer(r"[.?](?= |$)", masked)]
    if option := _OPTION.search(masked):
        ends = [end for end in ends if end <= option.start()]
        text = text[: ends[0 if ending else -1]] if ends else ""

    def words(mention: re.Match[str]) -> str:
        treatment, level = labels.schema.treatment, mention[2] or mention[3]
        name = treatment.name if mention[3] and treatment else _value(mention[1] or "")
        if level is None:
            found = labels.column(name)
            return found.name if found else f"“{labels.level(about, name)}”"
        column = labels.column(name) or Column(name)
        return "under " * bool(mention[3]) + column.having(labels.level(name, _value(level)))

    return f"{_MENTION.sub(words, text)} {ending}".strip()


def readable_findings(description: Description) -> list[tuple[Finding, str]]:
    """Each with its words. One that is only about an option is left to the analyst."""
    labels = labels_of(description)
    kept = [
        each for each in description.findings if each.code not in _SAID or each.severity != "note"
    ]
    worded = (
        (each, reworded(each.message, labels, _ENDINGS.get(each.code, ""), *each.columns[:1]))
        for each in kept
    )
    return [(each, text) for each, text in worded if text]
