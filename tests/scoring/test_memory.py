"""No path holds queries × candidates × dimension."""

import pytest
import torch
from pykeen.models import ERModel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pykeen_mixed.ranking.evaluator import FusedEvaluator
from pykeen_mixed.training.loop import FusedTrainingLoop
from tests.models.cases import STOCK, graph, make

ENTITIES, SIZE = 520, 16
TRIPLES = graph(entities=ENTITIES, triples=64)
LIMIT = 4 * TRIPLES.num_triples * ENTITIES * SIZE // 2


class Largest(TorchDispatchMode):
    bytes = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for x in tree_leaves(result):
            if isinstance(x, torch.Tensor) and not x.is_sparse:
                self.bytes = max(self.bytes, x.untyped_storage().nbytes())
        return result


def score_both_sides(model, cls):
    cls.score_t(model, TRIPLES.mapped_triples[:, :2]).sum().backward()
    cls.score_h(model, TRIPLES.mapped_triples[:, 1:]).sum().backward()


def test_the_watcher_sees_a_broadcast():
    with Largest() as largest:
        score_both_sides(make("TransE", TRIPLES, embedding_dim=SIZE), ERModel)
    assert largest.bytes > LIMIT


@pytest.mark.parametrize("case", ["MuRP", "extensions", "swapped", "AttH", "M2GNN", "MIG-TF", "MuRE", "RotatE"])
def test_no_path_broadcasts_the_dimension(case):
    model = make(case, TRIPLES, embedding_dim=SIZE, loss="crossentropy")
    with Largest() as largest:
        if case not in STOCK:
            score_both_sides(model, type(model))
        for options in ({"candidates": "all"}, {"negative_sampler_kwargs": {"num_negs_per_pos": 2 * ENTITIES}}):
            loop = FusedTrainingLoop(model=model, triples_factory=TRIPLES, optimizer="sgd", **options)
            loop.train(TRIPLES, use_tqdm=False)
        FusedEvaluator(filtered=False).evaluate(model, TRIPLES.mapped_triples, use_tqdm=False)
    assert 0 < largest.bytes < LIMIT


@pytest.mark.parametrize("case", ["MuRP", "TPTF", "RefH"])
def test_nor_does_an_interaction_inside_a_plain_ermodel(case):
    with Largest() as largest:
        score_both_sides(make(case, TRIPLES, embedding_dim=SIZE), ERModel)
    assert 0 < largest.bytes < LIMIT
