"""How much each summand of a score does for each relation."""

import numpy as np
import pandas as pd

from pykeen_mixed.analysis.runs import NotApplicableError, once_per_run
from pykeen_mixed.prediction.predictor import Predictor

RIVALS = 4
"""Random wrong answers for each query."""
_BUDGET = 3000
_PER_RELATION = (10, 200)


def _sample(run: Predictor, random: np.random.Generator) -> np.ndarray:
    """Some triples of each relation: held-out ones where it has any."""
    graph = run.graph
    held = np.concatenate([graph.valid, graph.test])
    held = held[run.vocabulary.is_trained(held).all(axis=1)]
    triples = pd.DataFrame(random.permutation(np.r_[held, graph.train[~np.isin(graph.train[:, 1], held[:, 1])]]))
    return triples.groupby(1).head(np.clip(_BUDGET // len(graph.relations), *_PER_RELATION)).to_numpy()


@once_per_run
def _margins(run: Predictor) -> pd.DataFrame:
    ranker, random = run.ranker, np.random.default_rng(0)
    if ranker.scorer is None:
        raise NotApplicableError(f"the score of {type(run.model).__name__} is no sum of components")

    def shares(triples: np.ndarray, column: int) -> pd.DataFrame:
        return pd.DataFrame({k: x.cpu().numpy() for k, x in ranker.shares(run.facts.edges(triples, column)).items()})

    true, trained, margins = _sample(run, random), np.flatnonzero(run.vocabulary.entities.is_trained), []
    for column in (0, 2):
        rivals = true.repeat(RIVALS, axis=0)
        rivals[:, column] = random.choice(trained, len(rivals))
        wrong = (run.facts.splits(rivals) == "") & (rivals[:, 0] != rivals[:, 2])
        margin = shares(true, column).to_numpy().repeat(RIVALS, axis=0) - shares(rivals, column)
        margins.append(margin.set_axis(rivals[:, 1])[wrong])
    table = pd.concat(margins).astype(float).groupby(level=0).mean()
    table = table.drop(columns=[name for name in table if name == "self-loop" and not table[name].any()])
    if table.shape[1] < 2 or table.empty:
        raise NotApplicableError(f"the score of {type(run.model).__name__} has no components to compare")
    return table.set_axis(pd.Index(run.graph.relations[table.index], name="relation"))


def contributions(run: Predictor) -> pd.DataFrame:
    """For each relation and summand, how far it puts a true answer above a random wrong one, on average.

    A row sums to the margin of the whole score. A summand's own size would say nothing, since an offset that all
    candidates share changes no rank. Heads and tails are both asked for, on a fixed sample of triples.
    """
    return _margins(run).copy()
