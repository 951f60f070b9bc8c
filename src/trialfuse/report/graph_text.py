"""Where a graph and the data disagree, in plain sentences."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import pandas as pd

from trialfuse.analyses.graph_comparison.record import (
    LEVEL,
    LIKELY,
    SMALLEST_CORRELATION,
    Claim,
    GraphComparison,
)
from trialfuse.report.fit_text import adjustment_sentence
from trialfuse.report.layout import listing, number, page, paragraph, table
from trialfuse.results.fit import FitRecord
from trialfuse.tables.spelling import counted, name_key

_MOST_LISTED, _MOST_ROWS = 10, 30
NO_PROOF = (
    "Agreement is no proof. Other graphs imply the same independences, a weak or purely curved"
    " dependence can go unseen, and a hidden confounder shows only if the trial is large enough."
)


def _of(found: GraphComparison, check: str) -> list[Claim]:
    return [claim for claim in found.claims if claim.check == check]


def _bias(record: FitRecord) -> str:
    leading = record.verdict.leading
    limits = f"{number(leading.lower)} to {number(leading.upper)}"
    return f"a bias of {number(leading.bias)}, 95% interval {limits}"


def _objection(record: FitRecord, claim: Claim) -> str:
    name, other, outcome = claim.columns[0], claim.columns[-1], record.description.schema.outcome
    if claim.check == "timing":
        return (
            f"The graph makes {name} a consequence of the treatment or the outcome, but the fit"
            " took it as measured before treatment. If the graph is right, fit again without it."
        )
    if claim.check == "boundary":
        return (
            f"The graph leaves {name} out of the Markov boundary of {outcome.name}, but the data"
            f" put it in (probability {claim.estimate:.2f}). An arrow into {outcome.name} or a"
            " hidden common cause may be missing."
        )
    if claim.check == "adjustment":
        return (
            f"The graph says that adjusting for {listing(claim.given) or 'nothing'} gives the"
            f" effect of {name}, but the trial contradicts the observational estimate"
            f" ({_bias(record)}). A hidden confounder ({name} <-> {other}) may be missing, or the"
            " treatment acts differently in the two settings."
            + (f" It is not clear at the {LEVEL:.0%} level." if claim.status == "doubtful" else "")
        )
    if claim.status == "disagrees":
        meaning = "An arrow or a hidden common cause may be missing."
    elif abs(claim.estimate) < SMALLEST_CORRELATION:
        meaning = "So weak a dependence may be an artefact of the test's regressions."
    else:
        meaning = "Rows with gaps were left out, which can itself cause that."
    given = f" given {listing(claim.given)}" if claim.given else ""
    chance = "< 0.0001" if claim.p_value < 1e-4 else f"= {claim.p_value:.2g}"
    return (
        f"The graph makes {name} and {other} independent{given}, but they are not (correlation"
        f" {claim.estimate:.2f}, corrected p {chance}). {meaning}"
    )


def objections(record: FitRecord, found: GraphComparison, status: str) -> list[str]:
    """The strongest independences stand first among theirs."""
    claims = [claim for claim in found.claims if claim.status == status]
    claims.sort(key=lambda claim: 1 + claim.p_value if claim.check == "independence" else 0)
    return [_objection(record, claim) for claim in claims]


def headline(found: GraphComparison) -> str:
    statuses = [claim.status for claim in found.claims]
    count, doubts = statuses.count("disagrees"), statuses.count("doubtful")
    text = f"The graph and the data disagree on {counted(count, 'point')}."
    if not count:
        text = "Nothing that was tested clearly contradicts the graph."
    if doubts:
        text += f" There is some doubt on {counted(doubts, 'other' if count else 'point')}."
    if found.undrawn:
        text += f" The graph lacks {counted(len(found.undrawn), 'covariate')} of the fit."
    return text


def _adjustment(record: FitRecord, found: GraphComparison, test: pd.Series) -> Iterator[str]:
    [claim] = _of(found, "adjustment")
    members = listing(claim.given) or "no covariate"
    yield (
        f"By the graph, the boundary ({members}) is {claim.graph_says}."
        f" {found.adjustment_fault or ''}".rstrip()
    )
    meaning = "That goes against the graph."
    if record.verdict.label == "inconclusive":
        meaning = (
            "The trial cannot settle the graph's claim: it is likely to expose only a bias of"
            f" {number(record.verdict.leading.detectable)} or more."
        )
    elif claim.status == "agrees":
        meaning = "That fits the graph."
    elif claim.status == "not seen":
        meaning = "The graph allows a bias, but any is within the margin."
    yield f"The verdict is '{record.verdict.label}', with {_bias(record)}. {meaning}"
    same = set(test["covariates"]) == set(claim.given)
    own = "" if same else f"The data's boundary is {listing(test['covariates']) or 'empty'}. "
    yield own + adjustment_sentence(test)


def _independences(found: GraphComparison) -> Iterator[str]:
    statuses = [claim.status for claim in _of(found, "independence")]
    skipped = statuses.count("not tested")
    if found.untested:
        yield f"None was tested, since {found.untested}."
    elif not statuses:
        yield "The graph implies no other between pairs of these columns."
    elif tested := len(statuses) - skipped:
        yield (
            f"Of {tested:,} tested in the observational table, {statuses.count('agrees'):,} passed,"
            f" at the {LEVEL:.0%} level for all together."
        )
    if skipped:
        yield (
            f"{skipped:,} could not be tested: the rows are too few, a column is fixed by the"
            " others, or the table lacks an arm."
        )


def name_sentences(record: FitRecord, found: GraphComparison) -> Iterator[str]:
    if found.unmeasured:
        yield (
            "Taken as unmeasured, since the fit has no such covariate in the observational table:"
            f" {listing(found.unmeasured)}."
        )
    if found.undrawn:
        yield f"Not in the graph, and so not compared: {listing(found.undrawn)}."
    inclusion = record.boundary.terms["inclusion"]
    if strong := [name for name in found.undrawn if inclusion[name] > LIKELY]:
        yield (
            f"Of those, the fit's boundary holds {listing(strong)}. The fit adjusts for what the"
            " graph ignores, so a confounder that is missing from the graph may not show."
        )
    spellings = {name_key(name): name for name in found.undrawn}
    for node in found.unmeasured[:_MOST_LISTED]:
        for key in get_close_matches(name_key(node), spellings, 1, 0.7):
            yield f"If the node {node} is the column {spellings[key]}, rename it."


def _boundary_table(found: GraphComparison) -> str:
    claims = sorted(_of(found, "boundary"), key=lambda c: (c.status == "agrees", -c.estimate))
    rows = [(c.columns[0], c.graph_says, c.estimate, c.status) for c in claims[:_MOST_ROWS]]
    frame = pd.DataFrame(rows, columns=["covariate", "graph says", "inclusion", "result"])
    lines = [table("The Markov boundary", frame, inclusion=3)] if rows else []
    if len(claims) > _MOST_ROWS:
        lines.append(f"  and {len(claims) - _MOST_ROWS:,} more in `table`")
    if any(claim.status == "not seen" for claim in claims):
        lines.append("  - not seen: the link may be too weak to show. That refutes nothing.")
    return "\n".join(lines)


def _section(title: str, sentences: Sequence[str]) -> str:
    items = list(sentences[:_MOST_LISTED])
    if len(sentences) > _MOST_LISTED:
        items.append(f"And {len(sentences) - _MOST_LISTED:,} more.")
    return "\n".join([title, *(paragraph(item, "  - ") for item in items)]) if items else ""


def graph_text(record: FitRecord, found: GraphComparison, test: pd.Series) -> str:
    return page(
        [
            paragraph(headline(found)),
            _section("Disagreements", objections(record, found, "disagrees")),
            _section("Doubts", objections(record, found, "doubtful")),
            _section("Names", list(name_sentences(record, found))),
            _boundary_table(found),
            _section("Adjustment", list(_adjustment(record, found, test))),
            _section("Other independences", list(_independences(found))),
            paragraph(NO_PROOF),
        ]
    )
