import gc
import json
from pathlib import Path

import optuna
import pytest
from click.testing import CliRunner
from pykeen.experiments.cli import experiments
from pykeen.hpo import hpo_pipeline as stock_hpo_pipeline
from pykeen.models import Model
from pykeen.pipeline import pipeline_from_config

from pykeen_mixed import InputError, hpo_pipeline
from pykeen_mixed.plugin import MODELS

QUIET = {"training_kwargs": {"use_tqdm": False}, "evaluation_kwargs": {"use_tqdm": False}}
SMALL = {"dataset": "nations", "model_kwargs": {"embedding_dim": 4}, **QUIET}


@pytest.mark.parametrize("model", MODELS, ids=lambda cls: cls.__name__)
@pytest.mark.cpu
def test_pykeens_search_takes_every_model(model):
    result = stock_hpo_pipeline(
        model=model.__name__, training_loop="fused", evaluator="fused", epochs=1, n_trials=1, **SMALL
    )
    assert 0 < result.study.best_value <= 1
    assert {f"model.{name}" for name in model.hpo_default} - {"model.embedding_dim"} <= set(result.study.best_params)


def test_the_best_configuration_replays(tmp_path):
    negatives = {"num_negs_per_pos": 7}
    result = hpo_pipeline(model="MuRP", epochs=2, n_trials=2, stopper="nop", negative_sampler_kwargs=negatives, **SMALL)
    assert set(result.study.best_params) == {"optimizer.lr"}
    result.save_to_directory(tmp_path)
    config = json.loads((tmp_path / "best_pipeline" / "pipeline_config.json").read_text())
    seed = result.study.best_trial.user_attrs["random_seed"]
    replay = pipeline_from_config(config, random_seed=seed, use_testing_data=False)
    assert replay.get_metric("mrr") == result.study.best_value
    assert replay.training_loop.negatives == 7 and replay.model.options["rotations"]


def test_trials_are_pruned_and_leave_no_model_behind():
    def models():
        gc.collect()
        return sum(isinstance(x, Model) for x in gc.get_objects() if not type(x).__module__.startswith("torch.dist"))

    before = models()
    pruner = optuna.pruners.ThresholdPruner(lower=1.0)
    result = hpo_pipeline(model="M2GNN", epochs=3, n_trials=3, pruner=pruner, **SMALL)
    assert [trial.state for trial in result.study.trials] == [optuna.trial.TrialState.PRUNED] * 3
    hpo_pipeline(model="M2GNN", epochs=1, n_trials=3, **SMALL)
    assert models() == before


def test_stages_are_refused():
    with pytest.raises(InputError, match="one stage"):
        hpo_pipeline(model="MIG-TF", second_stage="poster", **SMALL)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("examples/*.json")), ids=lambda x: x.stem)
def test_pykeen_runs_the_example_configurations(path, tmp_path):
    outcome = CliRunner().invoke(experiments, ["run", str(path), "--directory", str(tmp_path)], catch_exceptions=False)
    assert outcome.exit_code == 0
    (results,) = tmp_path.rglob("results.json")
    assert json.loads(results.read_text())["metrics"]["both"]["realistic"]["inverse_harmonic_mean_rank"] > 0.3


def test_a_search_takes_the_ramp_of_larger_graphs():
    options = {"dataset": "nations", "model": "MuRMP-autoKT", "model_kwargs": {"embedding_dim": 4}, "epochs": 2}
    assert hpo_pipeline(**options, lr_scheduler="ramp", n_trials=1).study.best_value > 0
