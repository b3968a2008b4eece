"""The model, data, evaluator and tracker of a recipe, built and not yet trained."""

import time
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pykeen.evaluation import MetricResults
from pykeen.models import Model
from pykeen.trackers import resolve_result_trackers
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import Target
from pykeen.utils import set_random_seed

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import to_dataset
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.models.scorer import scorer_of
from pykeen_mixed.pipelines.inputs import Inputs
from pykeen_mixed.pipelines.resources import needs, require_memory
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranks import SIDES
from pykeen_mixed.ranking.uncertainty import summarised
from pykeen_mixed.recipes.building import build_model, probe, sketch
from pykeen_mixed.recipes.names import RESOLVERS
from pykeen_mixed.recipes.recipe import Choice, Recipe
from pykeen_mixed.recipes.resolving import is_fused
from pykeen_mixed.runs.run import device_of, metrics_of, readable
from pykeen_mixed.team import team
from pykeen_mixed.training.stopper import Validation, ValidationStopper


def make(argument: str, choice: Choice, **others: Any) -> Any:
    """An instance of what the recipe chose for an argument of the pipeline."""
    return RESOLVERS[argument].make(choice.hint, choice.kwargs, **others)


class Experiment:
    """A recipe applied to its inputs. What the machine cannot do is refused here.

    :param is_tracked: whether the recipe's tracker is in a run that someone else has started.
    """

    def __init__(self, recipe: Recipe, inputs: Inputs, is_tracked: bool = False) -> None:
        self.recipe, self.inputs, self.graph, self.device = recipe, inputs, inputs.graph, device_of(recipe.device)
        if team().size > 1 and not all(is_fused(stage.training_loop.hint) for stage in recipe.stages):
            raise InputError("only the fused loop trains in several processes; run this model in one")
        if not recipe.use_testing_data and not len(self.graph.valid):
            raise InputError("use_testing_data=False needs validation triples")
        if not set(self.sides) <= set(SIDES):
            raise InputError("we rank heads and tails alone; rank relations afterwards with PyKEEN's own evaluator")
        if not len(self.graph.valid) and any(x.stopper.hint not in (None, "nop") for x in recipe.stages):
            raise InputError("a stopper needs validation triples; pass validation, or leave the stopper out")
        if (outline := sketch(recipe.model, self.graph, recipe.inverse_triples)) is not None:
            require_memory(needs(recipe, outline, self.graph, self.device), self.device)
        dataset = to_dataset(self.graph, recipe.inverse_triples)
        self.training, self.testing = dataset.training, self._restricted(dataset.testing)
        validation = dataset.validation and self._restricted(dataset.validation)
        self.validation = validation if validation and validation.num_triples else None
        self.decides = self.validation is not None and self.validation.num_triples >= recipe.least_validation
        """Whether validation chooses epochs and weights. A warm start keeps its own rather than trust a handful."""
        self.model = self._model()
        self.stages = {stage.name: stage for stage in declared(self.model).stages(recipe.second_stage)}
        if inputs.base is not None:
            declared(self.model).load_base(inputs.base)
        if inputs.warm is not None:
            inputs.warm.carry_over(self.model)
        self.evaluator = make("evaluator", recipe.evaluator)
        self.tracker = resolve_result_trackers(recipe.result_tracker.hint, recipe.result_tracker.kwargs or None)
        if not is_tracked:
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
        declared(model).advice_given()
        if scorer_of(model) is None:
            probe(model, self.training)
        if (vacancies := declared(model).vacancies) is not None:
            vacancies.reset_parameters()  # an instance may bring one, which would steer the stopper
        return model

    @property
    def configuration(self) -> dict[str, Any]:
        """What PyKEEN's result records of its arguments."""
        return {**self.tracker.get_configuration(), "model_kwargs": self.recipe.model.kwargs}

    @property
    def sides(self) -> tuple[Target, ...]:
        """The ends that the evaluation ranks, and so validation too."""
        return tuple((self.recipe.evaluation_kwargs or {}).get("targets", SIDES))

    @cached_property
    def validate(self) -> Validation:
        """The MRR of a model on the validation split."""
        assert self.validation is not None
        return Validation(self.training, self.validation, self.device, ValidationStopper.max_triples, self.sides)

    @property
    def ranked(self) -> CoreTriplesFactory:
        """The split whose metrics are reported."""
        return self.testing if self.recipe.use_testing_data or self.validation is None else self.validation

    def _filter(self) -> list[torch.Tensor]:
        extra = (self.recipe.evaluation_kwargs or {}).get("additional_filter_triples", [])
        known = [self.training.mapped_triples, *([extra] if torch.is_tensor(extra) else extra)]
        if self.validation is not None and self.recipe.filter_validation_when_testing:
            known.append(self.validation.mapped_triples)
        return known

    def evaluate(self, reranked: Model | None = None) -> tuple[MetricResults, dict[str, Any], float]:
        """Rank that split, and return PyKEEN's metrics of the model, the summary's figures and the seconds taken."""
        recipe, start, triples = self.recipe, time.perf_counter(), self.ranked.mapped_triples
        if not len(triples):
            none = metrics_of(results := self.evaluator.metric_result_cls({}))
            return results, {**none, "vectors": none}, 0.0
        options = {"use_tqdm": recipe.use_tqdm, **(recipe.evaluation_kwargs or {})}
        options["additional_filter_triples"], results, ranks = self._filter(), [], []
        for prefix, model in (("", self.model), ("reranked_", reranked))[: 1 + (reranked is not None)]:
            results.append(self.evaluator.evaluate(model, triples, **options))
            ranks.append(getattr(self.evaluator, "last_ranks", np.empty(0)))
            self.tracker.log_metrics(
                results[-1].to_dict(), prefix=prefix + ("testing" if recipe.use_testing_data else "validation")
            )
        figures = [metrics_of(x) for x in results]
        if len(ranks[0]) != len(self.sides) * len(triples):  # another evaluator, or one that left triples out
            return results[0], {**figures[-1], "vectors": figures[0]}, time.perf_counter() - start
        facts = Facts(self.graph, self.device)
        known = facts.index(*(x.cpu().numpy() for x in (triples, *options["additional_filter_triples"])))
        found = summarised(self.model, facts, triples, known, self.sides, ranks)
        for own, theirs in zip((found["vectors"], found), (figures[0], figures[-1]), strict=True):
            own |= {name: x for name, x in theirs.items() if x is not None}
        return results[0], found, time.perf_counter() - start
