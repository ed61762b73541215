import grimp
import networkx as nx


def test_no_files_import_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    imports = grimp.build_graph("marchland", cache_dir=None)
    graph = nx.DiGraph({m: imports.find_modules_directly_imported_by(m) for m in imports.modules})
    assert len(graph) > 100
    assert [sorted(each) for each in nx.strongly_connected_components(graph) if len(each) > 1] == []
