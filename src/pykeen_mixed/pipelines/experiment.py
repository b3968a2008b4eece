"""The model, data, evaluator and tracker of a recipe, built and not yet trained."""

import time
from functools import cached_property
from typing import Any

import torch
from pykeen.evaluation import MetricResults
from pykeen.models import Model
from pykeen.trackers import resolve_result_trackers
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import set_random_seed

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import to_dataset
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.pipelines.inputs import Inputs
from pykeen_mixed.pipelines.resources import needs, require_memory
from pykeen_mixed.recipes.building import build_model, sketch
from pykeen_mixed.recipes.names import RESOLVERS
from pykeen_mixed.recipes.recipe import Choice, Recipe
from pykeen_mixed.recipes.resolving import is_fused
from pykeen_mixed.runs.run import device_of, readable
from pykeen_mixed.team import team
from pykeen_mixed.training.stopper import Validation, ValidationStopper


def make(argument: str, choice: Choice, **others: Any) -> Any:
    """An instance of what the recipe chose for an argument of the pipeline."""
    return RESOLVERS[argument].make(choice.hint, choice.kwargs, **others)


class Experiment:
    """A recipe applied to its inputs. What the machine cannot do is refused here."""

    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        self.recipe, self.inputs, self.graph, self.device = recipe, inputs, inputs.graph, device_of(recipe.device)
        if team().size > 1 and not all(is_fused(stage.training_loop.hint) for stage in recipe.stages):
            raise InputError("only the fused loop trains in several processes; run this model in one")
        if not recipe.use_testing_data and not len(self.graph.valid):
            raise InputError("use_testing_data=False needs validation triples")
        if (outline := sketch(recipe.model, self.graph, recipe.inverse_triples)) is not None:
            require_memory(needs(recipe, outline, self.graph, self.device), self.device)
        dataset = to_dataset(self.graph, recipe.inverse_triples)
        self.training, self.testing = dataset.training, self._restricted(dataset.testing)
        validation = dataset.validation and self._restricted(dataset.validation)
        self.validation = validation if validation and validation.num_triples else None
        self.model = self._model()
        self.stages = {stage.name: stage for stage in declared(self.model).stages(recipe.second_stage)}
        if inputs.base is not None:
            declared(self.model).load_base(inputs.base)
        if inputs.warm is not None:
            inputs.warm.carry_over(self.model)
        self.evaluator = make("evaluator", recipe.evaluator)
        self.tracker = resolve_result_trackers(recipe.result_tracker.hint, recipe.result_tracker.kwargs or None)
        self.tracker.start_run(run_name=(recipe.metadata or {}).get("title"))
        self.tracker.log_params({**readable(recipe.arguments()), "model": type(self.model).__name__})

    def _restricted(self, triples: CoreTriplesFactory) -> CoreTriplesFactory:
        return triples.new_with_restriction(
            self.recipe.evaluation_entity_whitelist, self.recipe.evaluation_relation_whitelist
        )

    def _model(self) -> Model:
        recipe = self.recipe
        set_random_seed(recipe.random_seed)
        others = {"random_seed": recipe.random_seed, "loss": make("loss", recipe.stages[0].loss)}
        if recipe.regularizer.hint is not None:
            others["regularizer"] = make("regularizer", recipe.regularizer)
        options = {name: x for name, x in recipe.model.options.items() if name not in others}
        model = build_model(Choice(recipe.model.hint, options), self.training, **others).to(self.device)
        if model is recipe.model.hint and not recipe.stages[0].training_kwargs.get("continue_training"):
            model.reset_parameters_()
        if (vacancies := declared(model).vacancies) is not None:
            vacancies.reset_parameters()  # an instance may bring one, which would steer the stopper
        return model

    @property
    def configuration(self) -> dict[str, Any]:
        """What PyKEEN's result records of its arguments."""
        return {**self.tracker.get_configuration(), "model_kwargs": self.recipe.model.kwargs}

    @cached_property
    def validate(self) -> Validation:
        """The MRR of a model on the validation split."""
        assert self.validation is not None
        return Validation(self.training, self.validation, self.device, ValidationStopper.max_triples)

    @property
    def ranked(self) -> CoreTriplesFactory:
        """The split whose metrics are reported."""
        return self.testing if self.recipe.use_testing_data or self.validation is None else self.validation

    def evaluate(self) -> tuple[MetricResults, float]:
        """Rank that split, and return the metrics and the seconds that it took."""
        recipe, start = self.recipe, time.perf_counter()
        if not self.ranked.num_triples:
            return self.evaluator.metric_result_cls({}), 0.0
        options = {"use_tqdm": recipe.use_tqdm, **(recipe.evaluation_kwargs or {})}
        extra = options.pop("additional_filter_triples", [])
        known = [self.training.mapped_triples, *([extra] if torch.is_tensor(extra) else extra)]
        if self.validation is not None and recipe.filter_validation_when_testing:
            known.append(self.validation.mapped_triples)
        metrics = self.evaluator.evaluate(
            self.model, self.ranked.mapped_triples, additional_filter_triples=known, **options
        )
        self.tracker.log_metrics(metrics.to_dict(), prefix="testing" if recipe.use_testing_data else "validation")
        return metrics, time.perf_counter() - start
