import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.pipeline import pipeline
from pykeen.stoppers import EarlyStopper
from pykeen.trackers import PythonResultTracker
from pykeen.training.callbacks import TrainingCallback
from pykeen.training.training_loop import CheckpointMismatchError, NonFiniteLossError
from torch.testing import assert_close

from pykeen_mixed.errors import InputError
from pykeen_mixed.ranking.evaluator import FusedEvaluator
from pykeen_mixed.training.loop import FusedTrainingLoop
from pykeen_mixed.training.stopper import ValidationStopper
from tests.models.cases import CASES, STOCK, factory, graph, make, random_model

TRAINING, VALIDATION = graph(12, triples=30), graph(12, triples=20, seed=1)
STOPPERS = [EarlyStopper, ValidationStopper]


def loop_of(model=None, triples=TRAINING, **options):
    model = make("MuRP", triples) if model is None else model
    return FusedTrainingLoop(model=model, triples_factory=triples, **{"optimizer_kwargs": {"lr": 0.05}, **options})


def train(loop, epochs=2, triples=TRAINING, **options):
    return list(loop.train(triples, **{"num_epochs": epochs, "batch_size": 8, "use_tqdm": False, **options}))


def stopper_of(cls, model, **options):
    return cls(model, FusedEvaluator(), TRAINING, VALIDATION, frequency=1, metric=ValidationStopper.metric, **options)


def assert_same_weights(model, other):
    assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)


class Log(TrainingCallback):
    """Records the events, and the weights after each epoch."""

    def __init__(self):
        super().__init__()
        self.events, self.batches, self.losses, self.states, self.gradients = [], [], [], [], []

    def pre_batch(self, **kwargs):
        self.events.append("pre_batch")

    def on_batch(self, epoch, batch, batch_loss, **kwargs):
        self.events.append("on_batch")
        self.batches.append(batch)
        self.losses.append(batch_loss)

    def pre_step(self, **kwargs):
        self.events.append("pre_step")
        self.gradients.append([x.grad for x in self.model.parameters()])

    def post_batch(self, epoch, batch, **kwargs):
        self.events.append("post_batch")

    def post_epoch(self, epoch, epoch_loss, **kwargs):
        self.events.append("post_epoch")
        self.states.append(copy.deepcopy(self.model.state_dict()))

    def post_train(self, losses, **kwargs):
        self.events.append("post_train")


@pytest.mark.parametrize("case", [*STOCK, *(case for case in CASES if case[0].isupper())])
def test_each_model_learns(case):
    # RESCAL's default penalty has the weight 10, which outweighs this loss.
    penalty = {"regularizer": "lp", "regularizer_kwargs": {"weight": 0.0}} if case == "RESCAL" else {}
    model = make(case, TRAINING, embedding_dim=8, loss="crossentropy", **penalty)
    losses = train(loop_of(model, candidates="all"), 20, batch_size=32)
    metrics = FusedEvaluator(filtered=False).evaluate(model, TRAINING.mapped_triples, use_tqdm=False)
    assert losses[-1] < losses[0]
    assert metrics.get_metric("adjusted_arithmetic_mean_rank_index") > 0.2


@pytest.mark.parametrize("case", ["ComplEx", "TuckER", "RESCAL"])
def test_bfloat16_follows_float32_closely_and_keeps_the_weights_in_it(case, monkeypatch):
    monkeypatch.setattr("pykeen_mixed.adapters.onednn.WORTH_FROM", 0)
    loops = [loop_of(make(case, TRAINING), bfloat16=rounded, optimizer="sgd") for rounded in (False, True)]
    exact, rounded = (torch.manual_seed(0) and train(loop, 3) for loop in loops)
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.02)
    assert {x.dtype for x in loops[1].model.parameters()} == {torch.float32}


def test_bfloat16_is_refused_for_a_distance():
    with pytest.raises(InputError, match="round away"):
        loop_of(bfloat16=True)


def test_callbacks_trackers_and_schedulers():
    log, tracker = Log(), PythonResultTracker()
    loop = loop_of(result_tracker=tracker, lr_scheduler="exponential", lr_scheduler_kwargs={"gamma": 0.5})
    losses = train(loop, batch_size=16, callbacks=log)
    assert log.events == (["pre_batch", "on_batch", "pre_step", "post_batch"] * 2 + ["post_epoch"]) * 2 + ["post_train"]
    assert losses == pytest.approx([sum(log.losses[:2]) / 2, sum(log.losses[2:]) / 2])
    assert [tracker.metrics[epoch]["loss"] for epoch in (1, 2)] == losses
    assert loop.optimizer.param_groups[0]["lr"] == pytest.approx(0.05 / 4)
    assert torch.equal(torch.cat([x.triples for x in log.batches[:2]]).unique(dim=0), TRAINING.mapped_triples)


@pytest.mark.parametrize(("inverse", "shared"), [(True, 10), (False, 5)])
def test_the_number_of_negatives_comes_through_the_pipeline(inverse, shared):
    triples, log = graph(inverse=inverse), Log()
    pipeline(
        training=triples,
        testing=triples,
        model="MuRP",
        training_loop="fused",
        evaluator="fused",
        negative_sampler_kwargs={"num_negs_per_pos": 10},
        training_kwargs={"num_epochs": 1, "callbacks": log},
        random_seed=0,
    )
    assert [len(batch.negatives) for batch in log.batches] == [shared]


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (torch.optim.Adagrad, {}),
        (torch.optim.Adagrad, {"initial_accumulator_value": 0.1, "lr_decay": 0.1}),
        (torch.optim.SGD, {}),
        (torch.optim.SGD, {"momentum": 0.9}),
        (torch.optim.SGD, {"weight_decay": 0.1}),
        (torch.optim.AdamW, {}),
    ],
)
@pytest.mark.parametrize("candidates", ["sampled", "all"])
def test_row_updates_equal_the_dense_optimizer(optimizer, options, candidates):
    triples, log = factory(TRAINING.mapped_triples, 128, 3, inverse=True), Log()
    start = random_model("TPTF", triples, embedding_dim=1024).double()
    by_rows, watched, dense = (copy.deepcopy(start) for _ in range(3))
    for model, callbacks in ((by_rows, None), (watched, log)):  # a callback before the step sees whole gradients
        torch.manual_seed(0)
        sampling = {"num_negs_per_pos": 20} if candidates == "sampled" else None
        loop = FusedTrainingLoop(
            model=model,
            triples_factory=triples,
            optimizer=optimizer(model.parameters(), lr=0.05, **options),
            candidates=candidates,
            negative_sampler_kwargs=sampling,
        )
        train(loop, 1, triples, batch_size=20, callbacks=callbacks, continue_training=True)
    reference = optimizer(dense.parameters(), lr=0.05, **options)
    for grads in log.gradients:
        for x, grad in zip(dense.parameters(), grads, strict=True):
            x.grad = grad
        reference.step()
    assert_close(by_rows.state_dict(), dense.state_dict())
    assert not any(torch.equal(*pair) for pair in zip(start.parameters(), dense.parameters(), strict=True))
    by_rows.score_hrt(triples.mapped_triples).sum().backward()
    assert not any(x.grad.is_sparse for x in by_rows.parameters())


def test_parameter_groups_keep_their_rates():
    model = random_model("MuRP", TRAINING)
    before = copy.deepcopy(model)
    groups = [{"params": model.entity_representations.parameters()}]
    groups.append({"params": model.relation_representations.parameters(), "lr": 0.0})
    train(loop_of(model, optimizer=torch.optim.AdamW(groups, lr=0.1), optimizer_kwargs=None), continue_training=True)
    assert_same_weights(model.relation_representations, before.relation_representations)
    assert not torch.equal(model.entity_representations[0](), before.entity_representations[0]())


@pytest.mark.parametrize(("option", "order"), [("max_norm", 2), ("max_abs_value", torch.inf)])
def test_clipping_bounds_a_step(option, order):
    triples = factory(TRAINING.mapped_triples, 128, 3)
    model = random_model("TPTF", triples, embedding_dim=1024).double()
    before = torch.nn.utils.parameters_to_vector(model.parameters())
    loop = loop_of(model, triples, optimizer="sgd", optimizer_kwargs={"lr": 1})
    train(loop, 1, triples, batch_size=64, continue_training=True, **{f"gradient_clipping_{option}": 1e-3})
    step = torch.nn.utils.parameters_to_vector(model.parameters()) - before
    assert step.norm(order).item() == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("case", ["MuRP", "M2GNN", "MIG-TF"])
def test_the_validation_loss_is_logged_and_trains_nothing(case):
    tracker, log = PythonResultTracker(), Log()
    loop = loop_of(make(case, TRAINING), result_tracker=tracker)
    train(loop, callbacks=[log, "evaluation-loss"], callbacks_kwargs=[None, {"triples_factory": VALIDATION}])
    assert all(tracker.metrics[epoch]["validation.loss"] > 0 for epoch in (1, 2))
    assert_close(loop.model.state_dict(), log.states[-1], rtol=0, atol=0)


@pytest.mark.parametrize("patience", [2, 99])
@pytest.mark.parametrize("cls", STOPPERS)
@pytest.mark.parametrize("case", ["MuRP", "M2GNN"])
def test_training_ends_on_the_best_validated_weights(case, cls, patience):
    loop, log = loop_of(make(case, TRAINING), optimizer_kwargs={"lr": 0.2}), Log()
    stopper = stopper_of(cls, loop.model, patience=patience, relative_delta=0.0)
    losses = train(loop, 8, batch_size=32, stopper=stopper, callbacks=log)
    assert stopper.stopped == (patience == 2)
    assert stopper.best_epoch < len(losses) == len(stopper.results)
    assert_close(loop.model.state_dict(), log.states[stopper.best_epoch - 1], rtol=0, atol=0)
    known = {"additional_filter_triples": TRAINING.mapped_triples, "use_tqdm": False}
    metrics = RankBasedEvaluator().evaluate(loop.model, VALIDATION.mapped_triples, **known)
    assert metrics.get_metric("mrr") == pytest.approx(max(stopper.results))
    assert stopper.best_model_path is None or not stopper.best_model_path.exists()


class Crash(TrainingCallback):
    def pre_batch(self, **kwargs):
        if len(self.training_loop.losses_per_epochs) == 3:
            raise KeyboardInterrupt


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize(
    ("case", "options", "stopper"),
    [
        ("M2GNN", {}, None),
        ("MIG-TF", {"optimizer": "sgd"}, None),
        ("MuRP", {"optimizer": "adagrad", "lr_scheduler": "exponential", "lr_scheduler_kwargs": {"gamma": 0.5}}, None),
        ("MuRP", {"optimizer": "adamw"}, EarlyStopper),
        ("MuRP", {"optimizer_kwargs": {"lr": 0.3}}, ValidationStopper),
    ],
)
def test_a_checkpoint_resumes_exactly(case, options, stopper, crash, tmp_path):
    def run(epochs, name, seed=0, **more):
        loop = loop_of(make(case, TRAINING, seed, **{"edge_dropout": 0.3} if case == "M2GNN" else {}), **options)
        watcher = stopper and stopper_of(stopper, loop.model, patience=9)
        saving = {"checkpoint_name": name, "checkpoint_directory": tmp_path, "checkpoint_frequency": 0}
        losses = train(loop, epochs, batch_size=16, stopper=watcher, **saving, **more)
        return loop.model.state_dict(), losses, watcher and (watcher.results, watcher.best_epoch)

    whole = run(5, "whole.pt")
    if crash:
        with pytest.raises(KeyboardInterrupt):
            run(5, "parts.pt", callbacks=Crash())
    else:
        run(3, "parts.pt")
    assert_close(run(5, "parts.pt", seed=1), whole, rtol=0, atol=0)
    assert_close(run(5, "parts.pt", seed=2), whole, rtol=0, atol=0)  # nothing is left to do


@pytest.mark.parametrize(
    ("case", "other"),
    [("MuRP", {"signature": "S"}), ("MuRP", {"embedding_dim": 6}), ("MuRP", {"loss": "crossentropy"})],
)
def test_another_models_checkpoint_is_refused(case, other, tmp_path):
    saving = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}
    train(loop_of(make(case, TRAINING)), **saving)
    with pytest.raises(CheckpointMismatchError):
        train(loop_of(make(case, TRAINING, **other)), 3, **saving)


@pytest.mark.parametrize("case", ["M2GNN", "MIG-TF"])
def test_a_seed_decides_the_result(case):
    def run(seed):
        loop = loop_of(make(case, TRAINING, seed))
        return train(loop, 1), loop.model

    (losses, model), (again, twin), (other, _) = run(0), run(0), run(1)
    assert losses == again != other
    assert_same_weights(model, twin)


@pytest.mark.parametrize(
    "options",
    [{}, {"optimizer": "adagrad"}, {"lr_scheduler": "exponential", "lr_scheduler_kwargs": {"gamma": 0.5}}],
)
def test_a_second_run_starts_afresh_unless_it_continues(options):
    loop, results = loop_of(**options), []
    for _ in range(2):
        torch.manual_seed(0)
        results.append(train(loop, 3))
    torch.manual_seed(0)
    train(loop, 1)
    assert results[0] == results[1] == train(loop, 3, continue_training=True)


def test_divergence_is_an_error_that_says_what_to_change():
    model = make("DistMult", TRAINING, entity_constrainer=None)
    with pytest.raises(NonFiniteLossError, match="lower learning rate"):
        train(loop_of(model, optimizer="sgd", optimizer_kwargs={"lr": 1e30}))


def test_training_goes_on_without_a_cpp_compiler(tmp_path):
    code = (
        "from pykeen_mixed import FusedTrainingLoop\n"
        "from tests.models.cases import graph, make\n"
        "triples = graph(inverse=True)\n"
        "def train(**options):\n"
        "    model = make('RESCAL', triples, loss='crossentropy')\n"
        "    return FusedTrainingLoop(model=model, triples_factory=triples, **options).train(triples, num_epochs=2)\n"
        "assert train(candidates='all', compile=True) == train(candidates='all')"
    )
    environment = {**os.environ, "CXX": str(tmp_path / "missing"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("without torch.compile") == 1


@pytest.mark.parametrize(
    ("case", "options"), [("HolE", {}), ("TransE", {"scoring_fct_norm": 1}), ("MuRE", {"p": 1}), ("FixedModel", {})]
)
def test_other_models_are_refused_with_the_loop_to_use(case, options):
    model = make(case, TRAINING, **options)
    with pytest.raises(InputError, match="training_loop='slcwa'"):
        loop_of(model, optimizer=torch.optim.SGD([torch.zeros(1)]), optimizer_kwargs=None)


@pytest.mark.parametrize(
    ("options", "training", "message"),
    [
        ({"candidates": "some"}, {}, "'sampled' or 'all'"),
        ({"candidates": "all", "negative_sampler_kwargs": {"num_negs_per_pos": 5}}, {}, "no negatives"),
        ({"candidates": "all", "loss": "marginranking"}, {}, "crossentropy"),
        ({"negative_sampler": "bernoulli"}, {}, "slcwa"),
        ({"negative_sampler_kwargs": {"filtered": True}}, {}, "slcwa"),
        ({"negative_sampler_kwargs": {"num_negs_per_pos": 0}}, {}, "at least 1"),
        ({"n3": -1.0}, {}, "n3"),
        ({"relation_prediction": -1.0, "case": "DistMult"}, {}, "relation_prediction"),
        ({"relation_prediction": 1.0}, {}, "relation_prediction"),
        ({}, {"sampler": "schlichtkrull"}, "slcwa"),
        ({}, {"batch_size": 0}, "batch_size"),
        ({}, {"sub_batch_size": -1}, "sub_batch_size"),
        ({}, {"triples": factory(torch.zeros(0, 3, dtype=torch.long), 12, 3)}, "no triples"),
        ({}, {"triples": graph(12, inverse=True)}, "inverse"),
    ],
)
def test_bad_options_are_refused(options, training, message):
    options = dict(options)
    model = make(options.pop("case", "TPTF"), TRAINING, loss=options.pop("loss", None))
    with pytest.raises(InputError, match=message):
        train(loop_of(model, **options), **training)


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.kernels)])
@pytest.mark.parametrize("optimizer", ["adagrad", "adam", "sgd"])
@pytest.mark.parametrize("candidates", ["sampled", "all"])
def test_a_replayed_step_equals_an_eager_one(candidates, optimizer, compiled):
    triples = graph(1024, triples=200, inverse=True)
    start, results = random_model("extensions", triples, embedding_dim=48, curvature=0.01).double(), []
    for fast in (False, True):
        torch.manual_seed(0)
        model = copy.deepcopy(start).cuda()
        options = {"optimizer": optimizer, "lr_scheduler": "exponential", "lr_scheduler_kwargs": {"gamma": 0.5}}
        loop = loop_of(model, triples, candidates=candidates, cuda_graph=fast, compile=fast and compiled, **options)
        results.append((train(loop, 2, triples, batch_size=64, continue_training=True), model.state_dict()))
    assert_close(*results, rtol=1e-4, atol=1e-5)


def test_the_ramp_undoes_adagrads_decay_and_ends_at_zero():
    loop, rates = loop_of(optimizer="adagrad", lr_scheduler="ramp", lr_scheduler_kwargs={"T_max": 4}), []
    for epochs in range(1, 6):
        train(loop, epochs, continue_training=epochs > 1)
        rates.append(loop.optimizer.param_groups[0]["lr"] / 0.05)
    assert rates == pytest.approx([2**0.5 * 0.75, 3**0.5 / 2, 0.5, 0, 0])
