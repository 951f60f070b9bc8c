"""Results as a notebook shows them."""

from collections.abc import Sequence

import pandas as pd

from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.report import page_tables, text
from trialfuse.report.covariate_plots import inclusion_panel
from trialfuse.report.fit_page import answer_blocks
from trialfuse.report.html import Beside, Block, Grid, Items, Text, fragment_html
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import number
from trialfuse.report.source_text import source_counts
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description
from trialfuse.results.fit import FitRecord
from trialfuse.results.posterior import PosteriorRecord


def _with_data(blocks: list[Block], description: Description, sources: Sequence[str] = ()) -> str:
    return fragment_html(
        [*blocks, Items(text.data_sentences(description.anonymous(), sources), "note")]
    )


@for_readers
def fit_html(record: FitRecord, modifiers: Sequence[Curve], arms: pd.DataFrame) -> str:
    return _with_data(
        answer_blocks(record, modifiers) + page_tables.effect_blocks(record, arms),
        record.description,
        source_counts(record),
    )


@for_readers
def boundary_html(record: BoundaryRecord, description: Description) -> str:
    plots = [inclusion_panel(record, description)] if len(record.terms) else []
    blocks: list[Block] = [
        Text(text.boundary_sentence(record, description), "lead"),
        Beside([*plots, page_tables.models_grid(record)]),
        Text(text.search_sentence(record), "note"),
    ]
    return _with_data(blocks, description)


def posterior_html(record: PosteriorRecord, description: Description) -> str:
    summary = record.summary()
    rows = [[term, *map(number, values)] for term, *values in summary.itertuples()]
    grid = Grid(text.posterior_title(description), ["term", *summary.columns], rows)
    return _with_data([grid, Text(text.evidence_sentence(record))], description)
