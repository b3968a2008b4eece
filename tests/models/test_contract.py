"""What PyKEEN demands of a model, for every model that we register."""

import copy
import inspect
import json
import pickle
from unittest import mock

import pytest
import torch
from click.testing import CliRunner
from pykeen.cli import main
from pykeen.hpo import hpo_pipeline
from pykeen.models import Model, model_resolver
from pykeen.nn import Representation, representation_resolver
from pykeen.nn.modules import Interaction, interaction_resolver
from pykeen.pipeline import pipeline
from torch.testing import assert_close

from pykeen_mixed.errors import InputError
from pykeen_mixed.plugin import INTERACTIONS, MODELS, REPRESENTATIONS
from pykeen_mixed.training.loop import FusedTrainingLoop
from tests.models.cases import gradients, graph, make, random_model, randomize

every_model = pytest.mark.parametrize("cls", MODELS)
QUIET = {"use_tqdm": False, "random_seed": 0, "device": "cpu"}


def descendants(cls):
    return {found for child in cls.__subclasses__() for found in (child, *descendants(child))}


@pytest.mark.parametrize(
    ("base", "resolver", "listed"),
    [
        (Model, model_resolver, MODELS),
        (Interaction, interaction_resolver, INTERACTIONS),
        (Representation, representation_resolver, REPRESENTATIONS),
    ],
)
def test_the_contracts_leave_nothing_out(base, resolver, listed):
    registered = {cls for cls in resolver if cls.__module__.startswith("pykeen_mixed")}
    ours = [cls for cls in descendants(base) if cls.__module__.startswith("pykeen_mixed")]
    assert registered == set(listed) == {cls for cls in ours if "__docdata__" in vars(cls)}


@pytest.mark.parametrize("inverse", [False, True])
@every_model
def test_scores_have_their_shapes_and_gradients(cls, inverse):
    triples = graph(inverse=inverse)
    model, batch = make(cls, triples, embedding_dim=3), triples.mapped_triples[:4]
    for training in (True, False):
        model.train(training)
        results = [(model.score_hrt(batch, mode=None), 1)]
        for method, keyword, queries, total in [
            (model.score_t, "tails", batch[:, :2], 7),
            (model.score_h, "heads", batch[:, 1:], 7),
            (model.score_r, "relations", batch[:, ::2], model.num_relations),
        ]:
            for ids in (None, torch.tensor([2, 0]), torch.randint(3, (4, 2))):
                results.append((method(queries, mode=None, **{keyword: ids}), total if ids is None else 2))
        assert all(scores.shape == (4, columns) for scores, columns in results)
        scores = torch.cat([scores for scores, _ in results], dim=1)
        assert all(x.isfinite().all() for x in (scores, *gradients(scores, model.parameters())))
    with pytest.raises(ValueError, match="inductive"):
        model.score_hrt(batch, mode="testing")


@every_model
def test_a_reset_happens_once_and_keeps_the_parameter_objects(cls):
    with mock.patch.object(cls, "reset_parameters_", autospec=True, side_effect=cls.reset_parameters_) as reset:
        model = make(cls, graph(), self_loop_bias=True)
    assert reset.call_count == 1
    parameters, before = list(model.parameters()), copy.deepcopy(randomize(model).state_dict())
    model.reset_parameters_()
    assert [id(x) for x in model.parameters()] == [id(x) for x in parameters]
    assert [name for name, x in model.named_parameters() if (x == before[name]).any()] == []


@every_model
def test_copies_score_alike_and_print_alike(cls, tmp_path):
    triples = graph()
    model, other = random_model(cls, triples, self_loop_bias=True), make(cls, triples, seed=1, self_loop_bias=True)
    queries = triples.mapped_triples[:, :2]
    expected = model.score_t(queries)
    assert not torch.allclose(other.eval().score_t(queries), expected)
    model.save_state(tmp_path / "state")
    other.load_state(tmp_path / "state")
    rebuilt = cls(triples_factory=triples, random_seed=2, **json.loads(json.dumps(model.options))).eval()
    rebuilt.load_state_dict(model.state_dict())
    twins = [other, rebuilt, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    randomize(model)
    for twin in twins:
        assert_close(twin.score_t(queries), expected, rtol=0, atol=0)
        assert twin.geometry() == other.geometry()
        assert repr(twin) == repr(model)


@every_model
def test_a_step_at_rate_one_and_a_regularizer(cls):
    triples = graph()
    model = make(cls, triples, embedding_dim=3, regularizer="lp", regularizer_kwargs={"weight": 0.1})
    optimizer = torch.optim.SGD(model.get_grad_params(), lr=1)
    scores, penalty = model.score_hrt(triples.mapped_triples), model.collect_regularization_term()
    assert penalty > 0
    (scores.mean() + penalty).backward()
    optimizer.step()
    model.post_parameter_update()
    assert model.eval().score_hrt(triples.mapped_triples).isfinite().all()


@pytest.mark.parametrize("loop", [None, "lcwa"])
@every_model
def test_it_learns_under_bare_defaults(cls, loop):
    triples = graph(entities=12, relations=2, triples=30)
    result = pipeline(training=triples, testing=triples, model=cls.__name__, training_loop=loop, epochs=15, **QUIET)
    assert result.losses[-1] < result.losses[0]
    assert result.get_metric("adjusted_arithmetic_mean_rank_index") > 0.3  # 0 by chance


@every_model
def test_early_stopping_and_saving(cls, tmp_path):
    triples = graph(inverse=True)
    result = pipeline(
        **dict.fromkeys(("training", "validation", "testing"), triples),
        model=cls,
        model_kwargs={"embedding_dim": 3},
        stopper="early",
        stopper_kwargs={"frequency": 1, "patience": 1, "relative_delta": 10},
        **QUIET,
    )
    assert len(result.losses) == 2
    result.save_to_directory(tmp_path)
    loaded = torch.load(tmp_path / "trained_model.pkl", weights_only=False)
    assert_close(loaded.predict_hrt(triples.mapped_triples), result.model.predict_hrt(triples.mapped_triples))


@every_model
def test_pykeen_train(cls, tmp_path):
    path = tmp_path / "train.tsv"
    path.write_text("".join(f"e{h}\tr{r}\te{t}\n" for h, r, t in graph().mapped_triples.tolist()))
    arguments = ["train", cls.__name__.lower(), "-t", str(path), "-n", "1", "--embedding-dim", "3"]
    result = CliRunner().invoke(main, [*arguments, "--self-loop-bias", "true"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "inverse_harmonic_mean_rank" in result.stdout


def test_pykeen_train_takes_a_data_set_our_loop_and_our_evaluator():
    arguments = "train m2gnn --dataset nations -n 1 --training-loop fused --evaluator fused --signature HS"
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert "Training M2GNN with Fused" in result.stdout
    assert result.exit_code == 0


@every_model
def test_the_search_space_names_arguments(cls):
    assert cls.hpo_default
    assert set(cls.hpo_default) <= set(inspect.signature(cls.__init__).parameters)
    assert all(space.get("scale") != "log" for space in cls.hpo_default.values())


@pytest.mark.parametrize("name", ["M2GNN", "MIG-TF-QR"])
def test_pykeens_search_runs(name):
    result = hpo_pipeline(
        **dict.fromkeys(("training", "validation", "testing"), graph()),
        model=name,
        training_loop="fused",
        evaluator="fused",
        n_trials=1,
        epochs=1,
        device="cpu",
    )
    assert set(model_resolver.lookup(name).hpo_default) <= {x.removeprefix("model.") for x in result.study.best_params}


@pytest.mark.parametrize(
    ("name", "curvatures", "learned"),
    [
        ("MuRP", [-1], (False, False)),
        ("MuRS", [1], (False, False)),
        ("MuRMP", [-1, 1, 0], (False, False)),
        ("MuRMP-autoK", [-1, 1, 0], (True, False)),
        ("MuRMP-autoT", [-1, 1, 0], (False, True)),
        ("MuRMP-autoKT", [-1, 1, 0], (True, True)),
        ("M2GCN", [-1, 1, 0], (True, True)),
        ("M2GNN", [-1, 1, 0], (True, True)),
    ],
)
def test_each_class_is_the_papers_model(name, curvatures, learned):
    triples = graph()
    model = randomize(make(model_resolver.lookup(name), triples))
    FusedTrainingLoop(model=model, triples_factory=triples).train(triples, num_epochs=0, use_tqdm=False)
    weights = model.weights
    assert (model.curvatures, model.extensions()) == (curvatures, [])
    assert weights == pytest.approx([1 / len(weights)] * len(weights))
    FusedTrainingLoop(model=model, triples_factory=triples, optimizer_kwargs={"lr": 0.1}).train(triples, num_epochs=9)
    assert (model.curvatures != curvatures, model.weights != weights) == learned


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *((cls, {"embedding_dim": 0}, "positive") for cls in MODELS),
        ("MIG-TF", {"relation_dim": -1}, "positive"),
        ("MixedSum", {"base": "TransE"}, "tucker, complex"),
        ("MixedSum", {"curved": "RotH"}, "tptf, product"),
        ("M2GNN", {"num_heads": 0}, "num_heads"),
        ("M2GNN", {"edge_dropout": 1.0}, "edge_dropout"),
        ("M2GNN", {"max_neighbours": -1}, "max_neighbours"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        make(name, graph(), **options)


@pytest.mark.gpu
@pytest.mark.parametrize("loop", ["slcwa", "lcwa"])
def test_the_stock_loops_and_evaluator_run_on_a_gpu(loop):
    result = pipeline(dataset="Nations", model="M2GNN", training_loop=loop, **{**QUIET, "device": "cuda"})
    assert result.model.device.type == "cuda"
    assert result.losses[-1] < result.losses[0]
    assert 0 < result.get_metric("mrr") <= 1


@pytest.mark.parametrize("relations", [[0] * 4 + [2] * 8, [1] * 12, []])
@every_model
def test_triples_in_runs_of_one_relation_score_as_they_do_singly(cls, relations):
    model, ends = random_model(cls, graph(), self_loop_bias=True), torch.randint(7, (2, len(relations)))
    batch = torch.stack([ends[0], torch.tensor(relations, dtype=torch.long), ends[1]], dim=1)
    singly = [model.score_hrt(triple) for triple in batch.split(1)]
    assert_close(model.score_hrt(batch), torch.cat(singly))
