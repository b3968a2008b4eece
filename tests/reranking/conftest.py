import numpy as np
import pytest

from pykeen_mixed import load_graph, pipeline


@pytest.fixture(scope="package")
def facts():
    """People live where their firm is seated, and nothing else says where."""
    rng = np.random.default_rng(0)
    rows = [[f"firm {i}", "seated_in", f"town {i % 60}"] for i in range(200)]
    for person, firm in enumerate(rng.integers(200, size=400)):
        rows += [
            [f"person {person}", "works_for", f"firm {firm}"],
            [f"person {person}", "lives_in", f"town {firm % 60}"],
        ]
        rows += [[f"person {person}", "likes", f"hobby {rng.integers(9)}"]]
    return rows


@pytest.fixture(scope="package")
def settings(facts):
    graph = load_graph(facts)
    given = type(graph)(graph.entities, graph.relations, graph.train, graph.valid, graph.test)
    return {"dataset": given, "model": "MuRP", "model_kwargs": {"embedding_dim": 4}, "epochs": 4, "use_tqdm": False}


@pytest.fixture(scope="package")
def result(settings):
    return pipeline(**settings)
