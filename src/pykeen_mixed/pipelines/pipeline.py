"""PyKEEN's pipeline with our recommended settings."""

from typing import Any

from pykeen_mixed.pipelines.checkpoints import Checkpoints
from pykeen_mixed.pipelines.driver import carry_out
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.inputs import read_inputs, recipe_for
from pykeen_mixed.pipelines.result import MixedResult
from pykeen_mixed.pipelines.trainer import Trainer


def pipeline(*, negatives: Any = None, **arguments: Any) -> MixedResult:
    """Train and evaluate as :func:`pykeen.pipeline.pipeline` does, with our recommended settings as the defaults.

    It takes all of PyKEEN's arguments. ``model`` defaults to M2GNN and ``random_seed`` to 0; ``dataset`` may also be
    a file, a folder or a data frame; ``epochs`` caps each stage. These arguments are ours:

    :param preset: the name of a preset, whose settings replace the recommended ones.
    :param quick: recommend smaller vectors and fewer epochs, and leave out the updater's stage.
    :param stages: settings for one stage alone, under ``"embeddings"``, ``"updater"``, ``"base"`` or ``"curved"``.
    :param second_stage: for a sum, ``"apart"`` trains the curved term alone and takes its weight from validation, and
        ``"poster"`` trains it beside the frozen base. ``"together"`` trains any model in one stage, and
        ``"control"`` runs the updater's stage without the updater.
    :param pretrained: the base of a sum, or the embeddings of M2GNN, in place of the first stage: a pipeline result,
        a loaded run, or a model and its training triples factory.
    :param warm_start: an earlier run, as its folder, loaded, or a pipeline result, whose weights are carried over.
    :param refit: afterwards train on all splits, with the epochs and weights that validation chose. The result has
        that model, and the metrics of the first.
    :param nodes: a file or data frame with the id, name and kind of entities.
    :param symmetric: relations that have no direction, so that a pair stored once is known both ways.
    :param split_seed: decides which triples are held out, instead of ``random_seed``.
    :param rerank: whether to order each query's best candidates again by evidence from the graph, as by default.
        ``result.reranked`` and ``result.summary`` have that order; ``result.model`` and its metrics stay plain.
    :param negatives: triples known to be false, on which the probabilities of a saved run are calibrated.
    """
    inputs = read_inputs(arguments)
    return carry_out(Trainer(Experiment(recipe_for(inputs, arguments), inputs)), Checkpoints(), negatives)
