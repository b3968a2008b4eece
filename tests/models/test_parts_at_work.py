"""The updater and the curvature each solve a task that the model without them cannot."""

import pytest
import torch
from pykeen.training import LCWATrainingLoop

from pykeen_mixed.ranking.evaluator import FusedEvaluator
from pykeen_mixed.training.loop import FusedTrainingLoop
from tests.models.cases import factory, make, randomize


def tail_mrr(model, triples):
    metrics = FusedEvaluator().evaluate(model, triples, additional_filter_triples=[], use_tqdm=False, targets=["tail"])
    return metrics.get_metric("tail.realistic.mrr")


def planted_mrr(name, seed, groups=8, people=256, **options):
    """The kind of a person's edge to a hub gives the person's group. A quarter of the groups are held out.

    All those edges have one tail, so a loop that ranks tails teaches the embeddings nothing about their kind.
    """
    person = torch.arange(people)
    to_hub = torch.stack([person, 1 + person % groups, 0 * person + people + groups], dim=1)
    to_group = torch.stack([person, 0 * person, people + person % groups], dim=1)
    training = factory(torch.cat([to_hub, to_group[people // 4 :]]), people + groups + 1, groups + 1)
    model = make(name, training, seed, loss="crossentropy", embedding_dim=16, **options)
    for module in model.modules():  # from vectors near zero, the tables memorise before any message is heard
        if isinstance(module, torch.nn.Embedding):
            randomize(module)
    loop = LCWATrainingLoop(
        model=model, triples_factory=training, optimizer_kwargs={"lr": 0.01}, automatic_memory_optimization=False
    )
    loop.optimizer.state[next(model.parameters())] = {}  # PyKEEN continues only with an optimiser that has a state
    loop.train(training, num_epochs=15, batch_size=32, use_tqdm=False, continue_training=True)
    return tail_mrr(model, to_group[: people // 4])


def tree_mrr(signature, seed):
    """How well distance alone finds the neighbours in a tree of depth 3 with 4 children a node."""
    child = torch.arange(1, 85)
    upwards = torch.stack([child, 0 * child, (child - 1) // 4], dim=1)
    tree = factory(torch.cat([upwards, upwards.flip(1)]), 85, 1)
    model = make("MuRMP", tree, seed, loss="crossentropy", embedding_dim=2, signature=signature, self_loop_bias=True)
    torch.nn.init.ones_(next(model.relation_representations[0].parameters()))
    model.relation_representations.requires_grad_(False)
    model.entity_representations[1].requires_grad_(False)
    schedule = {"lr_scheduler": "cosineannealing", "lr_scheduler_kwargs": {"T_max": 150}}
    loop = FusedTrainingLoop(
        model=model, triples_factory=tree, candidates="all", optimizer_kwargs={"lr": 0.05}, **schedule
    )
    loop.train(tree, num_epochs=150, use_tqdm=False, continue_training=True)
    return tail_mrr(model, tree.mapped_triples)


@pytest.mark.parametrize("seed", [2, 3])
def test_the_updater_finds_an_answer_that_the_neighbourhood_holds(seed):
    assert planted_mrr("M2GNN", seed, num_heads=1, max_neighbours=4) > planted_mrr("MuRMP-autoKT", seed) + 0.3


@pytest.mark.parametrize("seed", range(2))
def test_the_hyperbolic_plane_fits_a_tree_better_than_the_flat_one(seed):
    assert tree_mrr("H", seed) > tree_mrr("E", seed) + 0.1
