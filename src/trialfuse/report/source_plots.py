"""One source's plots, for each of several."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from trialfuse.report.drawing import Panel
from trialfuse.results.fit import FitRecord


def titled(name: str, panels: Sequence[Panel]) -> list[Panel]:
    return [replace(panel, title=f"{name}: {panel.title}") for panel in panels]


def for_each_source(record: FitRecord, draw: Callable[[FitRecord], Sequence[Panel]]) -> list[Panel]:
    if not record.sources:
        return list(draw(record))
    return [panel for name, fit in record.by_source.items() for panel in titled(name, draw(fit))]
