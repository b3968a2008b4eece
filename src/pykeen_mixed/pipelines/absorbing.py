"""Letting the model that answers learn the triples that were held out of the user's own data."""

import copy
import logging
from dataclasses import replace

import torch
from pykeen.utils import set_random_seed

from pykeen_mixed.models.declarations import declared
from pykeen_mixed.models.scorer import forget_encodings
from pykeen_mixed.pipelines.experiment import make
from pykeen_mixed.pipelines.stages import loop_for
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.recipes.recipe import Choice
from pykeen_mixed.reranking.reranker import Reranking
from pykeen_mixed.runs.run import Final
from pykeen_mixed.wording import count

logger = logging.getLogger(__name__)

_EPOCHS, _RATE = 0.1, 0.2
"""Shares of what each stage had."""


def absorbed(trainer: Trainer, reranking: Reranking | None) -> Final:
    """A copy of the model that has trained on briefly with all of those, and the rules of that whole graph."""
    experiment, graph = trainer.experiment, trainer.experiment.graph.whole()
    logger.info("Training on with the %s.", count(len(graph.train) - len(experiment.graph.train), "held-out triple"))
    training = experiment.training.clone_and_exchange_triples(torch.as_tensor(graph.train))
    forget_encodings(experiment.model)
    model = copy.deepcopy(experiment.model)
    set_random_seed(experiment.recipe.random_seed)
    stages = {stage.name: stage for stage in declared(model).stages(experiment.recipe.second_stage)}
    for recipe, result in zip(trainer.used, trainer.results, strict=True):
        if (stage := stages[recipe.name]).refines or not result.history:
            continue
        brief = recipe.lasting(max(1, round(_EPOCHS * len(result.history))))
        brief = replace(brief, lr_scheduler=Choice("cosineannealing")).scheduled()
        options = {name: x for name, x in brief.training_kwargs.items() if not name.startswith(("check", "callback"))}
        stage.model.loss = make("loss", recipe.loss).to(experiment.device)
        with stage.active():
            loop = loop_for(experiment, brief, stage.model, training, rate=_RATE)
            loop.train(training, **options | {"continue_training": True, "use_tqdm": False})
    forget_encodings(model)
    return Final(model.eval(), reranking and reranking.recounted(Facts(graph, model.device).trained))
