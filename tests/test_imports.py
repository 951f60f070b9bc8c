"""No module leads back to itself, even by an import inside a function or for types alone."""

import networkx as nx
import pytest


def test_there_is_no_circle_of_imports():
    found = pytest.importorskip("grimp").build_graph("trialfuse", cache_dir=None)
    # The package itself names the public API for type checkers, and imports none of it.
    imports = nx.DiGraph(
        (module, imported)
        for module in found.modules - {"trialfuse"}
        for imported in found.find_modules_directly_imported_by(module)
    )
    assert len(imports) > 100
    assert [
        sorted(part) for part in nx.strongly_connected_components(imports) if len(part) > 1
    ] == []
