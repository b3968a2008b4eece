"""Faults of PyKEEN 1.11 that must not reach the front door.

Tested elsewhere: non-finite scores and unfiltered ranking in evaluation/test_evaluator.py, the labels NA, null and
007 in cli/test_train.py, and trees and unseen test entities in test_limits.py, and the order of scored triples
in prediction/test_answers.py.
"""

import copy

import pytest
import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.training.callbacks import TrainingCallback
from torch.testing import assert_close

from pykeen_mixed import NonFiniteError, load, pipeline, save
from pykeen_mixed.training.stopper import Validation
from tests.faults.processes import CLEAN
from tests.pipelines.helpers import experiment_of

LOOPS = ["fused", "slcwa", "lcwa"]
QUICK = {"dataset": CLEAN, "model": "MuRP", "model_kwargs": {"embedding_dim": 4}, "epochs": 2, "use_tqdm": False}


class Watch(TrainingCallback):
    """Records the weights after each epoch, and at each step how many parameters have a gradient."""

    def __init__(self):
        super().__init__()
        self.states, self.gradients = [], []

    def pre_step(self, **kwargs):
        self.gradients.append(sum(x.grad is not None for x in self.model.parameters()))

    def post_epoch(self, epoch, epoch_loss, **kwargs):
        self.states.append(copy.deepcopy(self.model.state_dict()))


@pytest.mark.parametrize(
    ("model", "loop"),
    [("RGCN", "fused"), ("RGCN", "slcwa"), ("CompGCN", "fused"), ("M2GNN", "slcwa"), ("HolE", "lcwa")],
)
def test_a_stopper_that_never_fires_leaves_the_best_weights_and_no_stale_encoding(model, loop, monkeypatch, tmp_path):
    validate, results, watch = Validation.__call__, iter([0.5, 0.9, 0.1, 0]), Watch()
    monkeypatch.setattr(Validation, "__call__", lambda *given: 0 * validate(*given) + next(results))
    options = {"model": model, "training_loop": loop, "epochs": 3, "second_stage": "together"}
    options["model_kwargs"] = {"embedding_dim": 4}
    result = pipeline(**{**QUICK, **options}, training_kwargs={"callbacks": watch})
    assert_close(result.model.state_dict(), watch.states[1], rtol=0, atol=0)
    assert len(set(watch.gradients)) == 1  # also in the first step after a validation
    triples = torch.tensor(result.graph.train)
    for twin in (load(save(result, tmp_path)).model, copy.deepcopy(result.model)):
        assert_close(twin.predict_hrt(triples.clone()), result.model.predict_hrt(triples.clone()))
    assert not list(PYKEEN_CHECKPOINTS.glob("best-model*"))


@pytest.mark.parametrize("loop", ["fused", "slcwa"])
def test_rgcn_trains_in_sub_batches(loop):
    options = {"model": "RGCN", "training_loop": loop, "training_kwargs": {"sub_batch_size": 4}}
    probe = {"training_loop_kwargs": {"automatic_memory_optimization": False}}
    assert len(pipeline(**{**QUICK, **options, **probe}).losses) == 2


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_pykeens_checkpoints_resume_with_any_optimizer_and_a_schedule(loop, optimizer, tmp_path):
    def run(epochs, name):
        saving = {"checkpoint_name": name, "checkpoint_directory": tmp_path}
        schedule = {"lr_scheduler": "exponential", "lr_scheduler_kwargs": {"gamma": 0.5}, "stopper": "nop"}
        options = {"epochs": epochs, "training_loop": loop, "optimizer": optimizer, "training_kwargs": saving}
        return pipeline(**{**QUICK, **options, **schedule}).model.state_dict()

    run(1, "parts.pt")
    assert_close(run(2, "parts.pt"), run(2, "whole.pt"), rtol=0, atol=0)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("option", ["max_norm", "max_abs_value"])
def test_gradients_are_clipped(loop, option):
    watch = Watch()
    training = {f"gradient_clipping_{option}": 1e-4, "batch_size": 99, "callbacks": watch}
    pipeline(**QUICK, training_loop=loop, optimizer="sgd", optimizer_kwargs={"lr": 1}, training_kwargs=training)
    assert 0 < max((watch.states[1][name] - x).abs().max() for name, x in watch.states[0].items()) < 1.01e-4


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("left_over", [-50, 1])
def test_batch_norm_takes_fewer_triples_than_a_batch_and_a_last_batch_of_one(loop, left_over):
    options = {**QUICK, "model": "TuckER", "model_kwargs": {"embedding_dim": 4, "relation_dim": 4}}
    batch = 2 * len(experiment_of(**options).graph.train) - left_over
    assert len(pipeline(**options, training_loop=loop, training_kwargs={"batch_size": batch}).losses) == 2


@pytest.mark.parametrize("model", ["MuRP", "HolE"])
def test_a_nan_entity_is_an_error_and_not_a_first_rank(model):
    job = experiment_of(**{**QUICK, "model": model})
    next(job.model.entity_representations.parameters()).detach()[job.graph.test[0, 2]] = torch.nan
    with pytest.raises(NonFiniteError):
        job.evaluate()


def test_a_candidate_relation_keeps_its_own_score_under_inverse_triples(tmp_path):
    run = load(save(pipeline(**{**QUICK, "dataset": "nations", "epochs": 1}), tmp_path))
    query = {"head": "usa", "tail": "uk", "include_known": True, "top": 99}
    every = run.predict(**query).set_index("relation").score
    assert sorted(every.index) == sorted(run.graph.relations)
    for name in run.graph.relations[1:3]:  # an odd id and an even one
        assert run.predict(**query, candidates=[name]).score.tolist() == pytest.approx([every[name]], abs=1e-4)
