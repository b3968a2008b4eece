"""The triples that the measures of a graph describe."""

import numpy as np
import pandas as pd

from pykeen_mixed.graph.graph import Graph


def distinct_triples(graph: Graph) -> np.ndarray:
    """Return the triples of all three splits, each once, as ids of shape ``(m, 3)``."""
    return pd.DataFrame(np.concatenate([graph.train, graph.valid, graph.test])).drop_duplicates().to_numpy()
