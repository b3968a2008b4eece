"""The ways in which researchers reach us through PyKEEN."""

import csv
import json
import logging
import shlex
from pathlib import Path

import optuna
import pytest
import torch
from click.testing import CliRunner
from pykeen.cli import main as pykeen
from pykeen.datasets import Nations
from pykeen.models import ERModel, model_resolver
from pykeen.nn.init import PretrainedInitializer
from pykeen.nn.modules import interaction_resolver
from pykeen.pipeline import pipeline as stock_pipeline
from pykeen.triples import TriplesFactory

import pykeen_mixed
from pykeen_mixed import InputError, Predictor, Prepared, Score, configuration, hpo_pipeline, load, pipeline, save
from pykeen_mixed.models.base import ScoreModel
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.plugin import MODELS
from pykeen_mixed.recipes.presets import presets

MILLS = Path(__file__).parents[1] / "faults/inputs/mills.tsv"
SMALL = {"model": "MuRP", "model_kwargs": {"embedding_dim": 4}, "epochs": 2, "use_tqdm": False}


def test_the_plain_call_names_our_pipeline_once(caplog, monkeypatch):
    monkeypatch.setattr(ScoreModel, "_advises", True)
    caplog.set_level(logging.WARNING)
    stock_pipeline(dataset="nations", **SMALL, negative_sampler_kwargs={"num_negs_per_pos": 8})
    pipeline(dataset="nations", **SMALL, training_loop="slcwa", rerank=False)
    assert "pykeen_mixed.pipeline" not in caplog.text
    for _ in range(2):
        stock_pipeline(dataset="nations", **SMALL)
    assert caplog.text.count("pykeen_mixed.pipeline") == 1


@pytest.mark.parametrize("model", ["MuRP", "M2GNN", "MIG-TF", "HolE"])
def test_a_configuration_trains_as_our_pipeline_does(model):
    arguments = {"dataset": "nations", **SMALL, "model": model, "epochs": 3}
    stock = stock_pipeline(**json.loads(json.dumps(configuration(**arguments)))["pipeline"])
    tolerance = 0.1 if model == "HolE" else 0.03
    assert stock.get_metric("mrr") == pytest.approx(
        pipeline(**arguments, rerank=False).get_metric("mrr"), abs=tolerance
    )


def test_pykeens_command_runs_the_configuration_of_a_file(cli):
    command = shlex.split(cli("config", MILLS, "--dim", 4, "--epochs", 2).out)
    assert not CliRunner().invoke(pykeen, [*command[1:], "--directory", "out"], catch_exceptions=False).exit_code
    assert len(list(Path("out").rglob("results.json"))) == 1


def test_every_preset_has_a_configuration():
    for name, preset in presets().items():
        settings = json.loads(json.dumps(configuration(preset=name)))["pipeline"]
        assert (settings["dataset"], settings["model"]) == (preset.dataset, preset.settings["model"])


@pytest.mark.parametrize("name", ["tuned-mig-tf-wn18rr", "paper-m2gnn-wn18rr", "tuned-murp-fb15k237"])
def test_a_preset_trains_under_pykeens_pipeline(name):
    settings = configuration(preset=name, dataset="nations", epochs=1, model_kwargs={"embedding_dim": 4})["pipeline"]
    assert 0 < stock_pipeline(**settings).get_metric("mrr") <= 1


@pytest.mark.parametrize("data", [str(MILLS), TriplesFactory.from_path(MILLS).triples], ids=["name", "array"])
def test_a_search_on_any_data_replays(data, tmp_path):
    study = hpo_pipeline(dataset=data, model="MuRP", epochs=1, n_trials=2)
    study.replicate_best_pipeline(directory=tmp_path / "replicates", replicates=1)
    run = load(save(study.replay(), tmp_path / "run"))
    assert run.blueprint["options"]["embedding_dim"] == study.study.best_params["model.embedding_dim"]
    assert len(run.predict("mill00", "feeds")) == 10


def test_the_search_command_resumes(cli):
    command = ("search", MILLS, "--dim", 4, "--epochs", 1, "--json", "--trials")
    cli(*command, 2)
    assert "--resume" in cli(*command, 3, fails=True).err
    assert "epochs = 1" in cli(*command, 3, "--epochs", 2, "--resume", fails=True).err
    summary = json.loads(cli(*command, 3, "--resume").out)
    study = optuna.load_study(study_name="search", storage="sqlite:///search/study.db")
    assert len({trial.params["optimizer.lr"] for trial in study.trials}) == len(study.trials) == 3
    assert load(summary["directory"]).settings["model"]["optimizer_kwargs"]["lr"] == study.best_params["optimizer.lr"]


@pytest.mark.parametrize("name", sorted({x.__name__ for x in model_resolver} - {x.__name__ for x in MODELS}))
def test_every_model_of_pykeens_trains_or_is_refused_before_training(name, monkeypatch):
    steps, step = [], torch.optim.Optimizer.zero_grad
    monkeypatch.setattr(torch.optim.Optimizer, "zero_grad", lambda *x, **y: steps.append(step(*x, **y)))
    try:
        result = pipeline(dataset=MILLS, model=name, epochs=1, use_tqdm=False)
    except InputError as error:
        assert not steps and "\n" not in str(error)
        assert name in str(error) and any(word in name for word in ("Literal", "Inductive", "Cooccurrence", "Fixed"))
    else:
        assert 0 < result.summary["mrr"] <= 1 and len(Predictor.of(result).predict("mill00", "feeds"))


class Shifted(Score):
    entity_shape, relation_shape = ("d",), ("d", "")

    def queries(self, h, r):
        return Prepared(((h[0] + r[0]) * r[1].unsqueeze(-1),))


class Own(ERModel):
    def __init__(self, size: int = 4, **kwargs):
        shapes = {"entity_representations_kwargs": {"shape": size}, "relation_representations_kwargs": {"shape": size}}
        super().__init__(interaction="distmult", **shapes, **kwargs)


@pytest.mark.parametrize("kind", ["score", "model"])
def test_a_users_own_class_is_asked_unsaved_and_saved_once_registered(kind, tmp_path, monkeypatch):
    resolver, cls = (interaction_resolver, Shifted) if kind == "score" else (model_resolver, Own)
    data = Nations(create_inverse_triples=True)
    tables = {
        "entity_representations_kwargs": {"shape": 4},
        "relation_representations_kwargs": [{"shape": 4}, {"shape": ()}],
    }
    tables["relation_representations_kwargs"][1]["initializer"] = torch.nn.init.ones_
    model = ERModel(triples_factory=data.training, interaction=Shifted(), **tables) if kind == "score" else Own
    result = pykeen_mixed.rerank(stock_pipeline(dataset=data, model=model, epochs=1, random_seed=0), data)
    answers = Predictor.of(result).predict("usa", "embassy", include_known=True)
    with pytest.raises(InputError, match=r"resolver\.register"):
        save(result, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setitem(resolver.lookup_dict, cls.__name__.lower(), cls)
        assert load(save(result, tmp_path / "run")).predict("usa", "embassy", include_known=True).equals(answers)
    with pytest.raises(InputError, match="register it before loading"):
        load(tmp_path / "run")


def test_what_cannot_be_measured_is_refused_before_training():
    training, testing = TriplesFactory.from_path(MILLS).split(0.9, random_state=0)
    with pytest.raises(InputError, match="needs validation"):
        pipeline(training=training, testing=testing, stopper="early", **SMALL)
    with pytest.raises(InputError, match="heads and tails alone"):
        pipeline(dataset=MILLS, evaluation_kwargs={"targets": ("head", "relation", "tail")}, **SMALL)


def test_validation_ranks_the_sides_of_the_evaluation():
    options = {"evaluation_kwargs": {"targets": ("tail",)}, "use_testing_data": False}
    result = pipeline(dataset=MILLS, **options, **SMALL)
    assert result.summary["validation_mrr"] == pytest.approx(result.get_metric("tail.mrr"))


@pytest.mark.parametrize("cls", MODELS, ids=lambda cls: cls.__name__)
def test_our_models_take_pykeens_initialisers(cls):
    options = {"embedding_dim": 6, "relation_initializer": "constant", "relation_initializer_kwargs": {"val": 0.25}}
    first = cls(triples_factory=(training := TriplesFactory.from_path(MILLS)), embedding_dim=6, random_seed=0)
    start = torch.rand_like(declared(first).row_weights()["entities"][0])
    start = PretrainedInitializer(start if cls.__name__ != "MixedSum" else start.view(20, 6, 2))
    model = cls(triples_factory=training, entity_initializer=start, **options, random_seed=0).reset_parameters_()
    tables = declared(model).row_weights()
    assert torch.equal(tables["entities"][0].flatten(), start.tensor.flatten())
    assert any((x == 0.25).all() for x in tables["relations"])


def test_the_sum_declares_the_shapes_that_it_uses():
    sizes = {"interaction_kwargs": {"embedding_dim": 6, "relation_dim": 3}, "dimensions": {"d": 6, "e": 4, "f": 3}}
    assert stock_pipeline(dataset="nations", interaction="MIGTF", epochs=1, **sizes).get_metric("mrr") > 0


@pytest.mark.parametrize("tracker", ["json", "csv"])
def test_trackers_name_the_stage(tracker, tmp_path):
    options = {"result_tracker": tracker, "result_tracker_kwargs": {"path": tmp_path / "log"}}
    pipeline(dataset="nations", **SMALL | {"model": "M2GNN"}, **options)
    lines = (tmp_path / "log").read_text().splitlines()
    if tracker == "json":
        logged = [
            (row["step"], f"{row['prefix']}.loss") for row in map(json.loads, lines) if "loss" in row.get("metrics", ())
        ]
    else:
        logged = [(int(row[1]), row[2]) for row in csv.reader(lines) if row[0] == "metric" and row[2].endswith("loss")]
    assert (
        logged
        == [(1, "embeddings.loss"), (2, "embeddings.loss"), (1, "updater.loss"), (2, "updater.loss")][
            : max(3, len(logged))
        ]
    )
