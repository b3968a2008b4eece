"""PyKEEN's hyper-parameter search with our recommended settings."""

import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from pykeen import hpo
from pykeen.datasets import get_dataset
from pykeen.losses import BCEWithLogitsLoss, loss_resolver
from pykeen.pipeline import pipeline

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import is_dataset_name, to_dataset
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.keywords import require_known
from pykeen_mixed.pipelines.configuration import write_splits
from pykeen_mixed.pipelines.inputs import read_inputs, recipe_for
from pykeen_mixed.pipelines.pipeline import pipeline as our_pipeline
from pykeen_mixed.pipelines.result import MixedResult
from pykeen_mixed.recipes.layers import Settings, merge
from pykeen_mixed.recipes.names import class_of
from pykeen_mixed.recipes.presets import find_preset
from pykeen_mixed.recipes.resolving import is_fused, normalized
from pykeen_mixed.training.stopper import ValidationStopper

_OF_A_RUN = ("model", "random_seed", "use_testing_data", "clear_optimizer", "use_tqdm")
_OURS = ("preset", "nodes", "symmetric", "split_seed")
_SEARCHED = ("model", "loss", "optimizer", "lr_scheduler", "training")


@dataclass
class SearchResult(hpo.HpoPipelineResult):
    """PyKEEN's result of a search, which also replays on data that has no name."""

    graph: Graph
    arguments: Settings
    """Those of the search that a pipeline takes too."""

    def best_arguments(self) -> Settings:
        """With which :func:`pykeen_mixed.pipeline` trains the best trial's settings."""
        trial = self.study.best_trial
        found: Settings = {}
        for name, value in trial.params.items():
            part, _, option = name.partition(".")
            found = merge(found, {f"{part}_kwargs": {option: value}})
        own = {"dataset": self.graph, "second_stage": "together", "random_seed": trial.user_attrs.get("random_seed", 0)}
        return merge({name: x for name, x in self.arguments.items() if x is not None}, found) | own

    def replay(self, **arguments: Any) -> MixedResult:
        """Train the best trial's settings as a run that can be saved and asked. ``arguments`` override them."""
        return our_pipeline(**merge(self.best_arguments(), arguments))

    def _with_files(self, directory: Any) -> hpo.HpoPipelineResult:
        """PyKEEN's configuration names its data by a name or by files."""
        if isinstance(self.objective.dataset, str):
            return hpo.HpoPipelineResult(self.study, self.objective)
        (folder := Path(directory).expanduser()).mkdir(parents=True, exist_ok=True)
        inverse = {"create_inverse_triples": cast(Any, self.objective.dataset).training.create_inverse_triples}
        self.study.set_user_attr("dataset", None)
        data: Settings = {"dataset": None, "dataset_kwargs": inverse, **write_splits(self.graph, folder)}
        return hpo.HpoPipelineResult(self.study, replace(self.objective, **data))

    def save_to_directory(self, directory: Any, **kwargs: Any) -> None:
        self._with_files(directory).save_to_directory(directory, **kwargs)

    def replicate_best_pipeline(self, *, directory: Any, **kwargs: Any) -> None:
        self._with_files(directory).replicate_best_pipeline(directory=directory, **kwargs)


def hpo_pipeline(**arguments: Any) -> SearchResult:
    """Search as :func:`pykeen.hpo.hpo_pipeline` does, with our recommended settings as the defaults.

    It searches the model's ``hpo_default``, the learning rate within a factor of 3 of the recommended one, and any
    range passed. A trial is one plain PyKEEN pipeline, in one stage, so that its saved configuration replays.
    """
    if staged := {"stages", "second_stage", "pretrained"} & set(arguments):
        raise InputError(f"a trial trains in one stage, so a search takes no {min(staged)!r}")
    require_known(arguments, [*inspect.signature(hpo.hpo_pipeline).parameters, *_OURS], "hpo_pipeline")
    shared = {
        name: x for name, x in arguments.items() if name in inspect.signature(pipeline).parameters or name in _OURS
    }
    inputs = read_inputs(shared)
    graph, recipe = inputs.graph, recipe_for(inputs, {**shared, "second_stage": "together"})
    if not len(graph.valid):
        raise InputError("a search needs validation triples, and this graph has none")
    model, given = class_of("model", recipe.model.hint), normalized(shared)
    given = merge(find_preset(recipe.preset).settings, given) if recipe.preset else given
    settings = {name: x for name, x in recipe.settings(recipe.stages[0].scheduled()).items() if name not in _OF_A_RUN}
    settings |= {name: x for name, x in arguments.items() if name not in shared}
    if (arguments.get("model_kwargs") or {}).get("vacancy_bias"):
        raise InputError("a trial fits no vacancy bias; leave it out, and train the best settings with our pipeline")
    ranges = {"model_kwargs_ranges": model.hpo_default}
    if rate := settings.get("optimizer_kwargs", {}).get("lr"):
        ranges["optimizer_kwargs_ranges"] = {"lr": {"type": float, "low": rate / 3, "high": rate * 3, "log": True}}
    settings = merge(ranges, settings)
    for prefix in _SEARCHED:  # PyKEEN searches only what has no value
        for name in settings.get(f"{prefix}_kwargs_ranges", {}):
            if name not in given.get(f"{prefix}_kwargs", {}):
                settings.get(f"{prefix}_kwargs", {}).pop(name, None)
    if loss_resolver.lookup(settings.get("loss", model.loss_default)) is BCEWithLogitsLoss:
        fixed = {"reduction": "mean", "pos_weight": None}
        fixed = {name: value for name, value in fixed.items() if name not in settings.get("loss_kwargs_ranges", {})}
        settings = merge({"loss_kwargs": fixed}, settings)
    if is_fused(settings["training_loop"]):
        if "negative_sampler_kwargs_ranges" in settings:
            raise InputError("PyKEEN searches the negatives of its own loop only; set negative_sampler_kwargs instead")
        if sampling := settings.pop("negative_sampler_kwargs", None):  # PyKEEN would drop them for any other loop
            settings["training_loop_kwargs"]["negative_sampler_kwargs"] = sampling
        epochs = settings["training_kwargs"].get("num_epochs", 50)
        if "stopper" not in settings:
            checks = {"frequency": max(1, epochs // 10), "patience": 4}
            settings = merge({"stopper": ValidationStopper, "stopper_kwargs": checks}, settings)
    data: dict[str, Any] = {"dataset": to_dataset(graph, recipe.inverse_triples)}
    if (
        is_dataset_name(name := arguments.get("dataset"))
        and "dataset_kwargs" not in arguments
        and not (graph.carved or graph.symmetric)
    ):
        stock = get_dataset(dataset=name)
        if (stock.num_entities, stock.training.num_triples) == (len(graph.entities), len(graph.train)):
            data = {
                "dataset": name,
                "dataset_kwargs": {"create_inverse_triples": recipe.inverse_triples},
            }  # a name can be saved
    result = hpo.hpo_pipeline(model=model, **data, **settings)
    kept = {
        name: x
        for name, x in shared.items()
        if name not in ("dataset", "training", "validation", "testing", *_OURS[1:])
    }
    kept["dataset_kwargs"] = None if recipe.inverse_triples else {"create_inverse_triples": False}
    return SearchResult(result.study, result.objective, graph, kept)
