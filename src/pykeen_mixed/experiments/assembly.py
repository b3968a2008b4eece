"""The data, model, evaluator and stages of one call of the pipeline, before any training."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from class_resolver import KeywordArgumentError, UnexpectedKeywordError
from pykeen.models import RGCN, InductiveERModel, LiteralModel, Model
from pykeen.pipeline import api
from pykeen.trackers import resolve_result_trackers
from pykeen.utils import set_random_seed

from pykeen_mixed.data.datasets import to_dataset
from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.growing import WarmStart
from pykeen_mixed.experiments.plan import Inherited, Plan
from pykeen_mixed.experiments.room import needs, require_memory, sketch
from pykeen_mixed.experiments.stages import Stage, stages_of
from pykeen_mixed.memory import is_out_of_memory
from pykeen_mixed.models import MixedSum, ScoreModel
from pykeen_mixed.models.scorer import scorer_of
from pykeen_mixed.presets.settings import Settings, merge
from pykeen_mixed.store.runs import device_of
from pykeen_mixed.team import team
from pykeen_mixed.training.loop import FusedTrainingLoop


class Assembly:
    """Built by the steps of PyKEEN's pipeline. What can be refused is refused here.

    :param first_stage: settings for the first stage alone, whatever its name.
    """

    def __init__(
        self,
        warm_start: Any = None,
        first_stage: Settings | None = None,
        inherited: Inherited | None = None,
        **arguments: Any,
    ) -> None:
        self.arguments, self.first_stage, self.inherited = arguments, first_stage or {}, inherited
        self.device = device_of(arguments.get("device"))
        self.warm = None if warm_start is None else WarmStart(warm_start, arguments)
        self.plan = Plan(arguments if self.warm is None else self.warm.arguments, api.pipeline, inherited)
        self.graph = self.plan.graph
        if isinstance(self.plan.model, type) and issubclass(self.plan.model, LiteralModel | InductiveERModel):
            raise InputError(
                f"{self.plan.model.__name__} needs literals or an inference graph beside the triples; "
                "train it with PyKEEN's own pipeline"
            )
        settings = self.plan.settings()
        if self.warm is not None:
            settings["model_kwargs"] = self.warm.model_options(settings.get("model_kwargs", {}))
        if self.plan.model is RGCN:  # it makes its own, and refuses ours
            self.plan.inverse_triples = False
        self.tracker = resolve_result_trackers(settings.get("result_tracker"), settings.get("result_tracker_kwargs"))
        self.tracker.start_run(run_name=settings.get("metadata", {}).get("title"))
        dataset = to_dataset(self.graph, self.plan.inverse_triples)
        self.training, self.testing, self.validation = self._call(api._handle_dataset, settings, dataset=dataset)
        self._require_memory(settings)
        set_random_seed(self.plan.seed)
        model = {"model": self.plan.model, "device": self.device, "_random_seed": self.plan.seed}
        self.model: Model = self._call(api._handle_model, settings, training=self.training, **model)
        if isinstance(self.plan.model, Model) and not settings["training_kwargs"].get("continue_training"):
            self.model.reset_parameters_()
        self.plan.needs_stock_loop = scorer_of(self.model) is None
        self.settings = settings = self.plan.settings()
        self.evaluator, self._evaluation = self._call(api._handle_evaluator, settings)
        fused = issubclass(api.training_loop_resolver.lookup(settings["training_loop"]), FusedTrainingLoop)
        if not fused and team().size > 1:
            raise InputError(f"only the fused loop trains in several processes; run {type(self.model).__name__} in one")
        if self.plan.base is not None:
            assert isinstance(self.model, MixedSum)
            if not fused:
                raise InputError("PyKEEN's own loops would reset the pretrained base; use training_loop='fused'")
            self.model.load_base(self.plan.base)
        self.second_stage = settings.get("second_stage", "apart") if fused else "together"
        self.stages = stages_of(self.model, self.second_stage, self.plan.base is not None)
        if self.warm is not None:
            if not fused:
                raise InputError("PyKEEN's own loops would reset the weights; a warm start needs the fused loop")
            self.warm.carry_over(self.model)
            for stage in self.stages:
                stage.continues = True
        if isinstance(self.model, ScoreModel) and self.model.vacancies is not None:
            self.model.vacancies.reset_parameters()  # an instance may bring one, which would steer the stopper

    def _require_memory(self, settings: Settings) -> None:
        model = self.plan.model if isinstance(self.plan.model, Model) else None
        if model is None and "interaction" not in self.arguments:
            model = sketch(self.plan, settings.get("model_kwargs", {}), self.training)
        if model is not None:
            self.plan.needs_stock_loop = scorer_of(model) is None
            stages = stages_of(model, settings.get("second_stage", "apart"), self.plan.base is not None)
            require_memory(needs(self.plan, model, stages), self.device)

    def _call(self, helper: Callable[..., Any], settings: Mapping[str, Any], **extra: Any) -> Any:
        """One step of PyKEEN's pipeline, with the settings that it takes."""
        names = inspect.signature(helper).parameters
        try:
            return helper(
                _result_tracker=self.tracker, **{**{k: v for k, v in settings.items() if k in names}, **extra}
            )
        except (KeywordArgumentError, UnexpectedKeywordError) as error:
            raise InputError(f"{error}: {error.__cause__ or error.__context__}") from error
        except RuntimeError as error:  # past the estimate, or where there is none
            if not is_out_of_memory(error) and "size calculation overflowed" not in str(error):
                raise
            raise InputError(f"the model does not fit in memory ({error}); use a smaller dimension (--dim)") from error

    @property
    def has_validation(self) -> bool:
        return self.validation is not None and self.validation.num_triples > 0

    def planned(self, stage: Stage) -> Settings:
        """The plan's settings for a stage, overridden by ``first_stage`` if it is that."""
        return merge(self.plan.settings(stage.name), self.first_stage if stage is self.stages[0] else {})
