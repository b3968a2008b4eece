"""All that decides how a run trains, resolved once. Fields have the names of the pipeline's arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

from pykeen_mixed.recipes.layers import Settings, merge

Options = Mapping[str, Any]
_NONE: Options = MappingProxyType({})


def _frozen(value: Any) -> Any:
    return MappingProxyType({key: _frozen(x) for key, x in value.items()}) if isinstance(value, Mapping) else value


class Choice(NamedTuple):
    """A name, class or instance for one of PyKEEN's resolvers, with its arguments."""

    hint: Any = None
    options: Options = _NONE

    @property
    def kwargs(self) -> Settings:
        """A copy of the options, which its receiver may change."""
        return merge(self.options)


@dataclass(frozen=True, kw_only=True)
class _Arguments:
    @classmethod
    def keys(cls) -> list[str]:
        """The pipeline's arguments that the fields hold."""
        own = [x for x in fields(cls) if not x.metadata]
        return [x.name for x in own] + [f"{x.name}_kwargs" for x in own if x.type is Choice]

    @classmethod
    def of(cls, settings: Options, **others: Any) -> Self:
        """From the pipeline's arguments. Those that belong elsewhere are passed over."""
        for x in fields(cls):
            if x.type is Choice:
                others[x.name] = Choice(settings.get(x.name), _frozen(settings.get(f"{x.name}_kwargs") or {}))
            elif x.name in settings:
                others.setdefault(x.name, _frozen(settings[x.name]))
        return cls(**others)

    def arguments(self, whole: bool = False) -> Settings:
        """Undo :meth:`of`. Only the ``whole`` has the fields that are no arguments of PyKEEN's pipeline."""
        found: Settings = {}
        for x in fields(self):
            if isinstance(value := getattr(self, x.name), Choice):
                found |= {x.name: value.hint, f"{x.name}_kwargs": value.options or None}
            elif whole or not x.metadata:
                found[x.name] = value
        return merge({name: value for name, value in found.items() if value is not None})


def _ours(default: Any) -> Any:
    return field(default_factory=lambda: default, metadata={"ours": True})


@dataclass(frozen=True, kw_only=True)
class StageRecipe(_Arguments):
    """How one stage trains."""

    loss: Choice
    optimizer: Choice
    lr_scheduler: Choice
    training_loop: Choice
    negative_sampler: Choice
    stopper: Choice
    training_kwargs: Options
    name: str = _ours("model")
    refines: bool = _ours(False)
    """As :class:`~pykeen_mixed.models.declarations.Stage` has it."""
    epochs_from: Literal["rule", "caller", "stage"] = _ours("rule")
    """Whether the epochs are the recommended ones, were given for every stage, or were given for this one."""
    weight: float | None = _ours(None)
    """The part's weight in the whole model, if that is not left to validation."""

    @property
    def epochs(self) -> int:
        return self.training_kwargs["num_epochs"]

    def changed(self, **settings: Any) -> Self:
        """A copy with some arguments overridden, key by key."""
        return self.of(merge(self.arguments(whole=True), settings))

    def lasting(self, epochs: int) -> Self:
        """A copy with so many epochs."""
        return self.changed(training_kwargs={"num_epochs": epochs})

    def shortened(self, share: float) -> Self:
        """A copy with a share of the epochs. A short run needs most of its own, so four stay."""
        return self.lasting(max(min(self.epochs, 4), int(share * self.epochs)))

    def scheduled(self) -> Self:
        """A copy whose schedule ends with the last epoch, unless it has a length."""
        is_open = self.lr_scheduler.hint in ("cosineannealing", "ramp") and "T_max" not in self.lr_scheduler.options
        return self.changed(lr_scheduler_kwargs={"T_max": self.epochs}) if is_open else self


@dataclass(frozen=True, kw_only=True)
class Recipe(_Arguments):
    """How a run builds its model, trains it and ranks with it."""

    model: Choice
    regularizer: Choice
    evaluator: Choice
    result_tracker: Choice
    random_seed: int = 0
    evaluation_kwargs: Options | None = None
    evaluation_entity_whitelist: Any = None
    evaluation_relation_whitelist: Any = None
    use_testing_data: bool = True
    filter_validation_when_testing: bool = True
    clear_optimizer: bool = True
    metadata: Options | None = None
    device: Any = None
    use_tqdm: bool = True
    stages: tuple[StageRecipe, ...] = _ours(())
    inverse_triples: bool = _ours(True)
    preset: str | None = _ours(None)
    second_stage: str = _ours("apart")
    quick: bool = _ours(False)
    trial: bool = _ours(False)
    """Whether a costly second stage starts on trial. The checkpoints of earlier releases lack this."""
    refit: bool = _ours(False)
    rerank: bool = _ours(False)
    least_validation: int = _ours(1)
    """The fewest validation triples on which anything is decided."""
    vacancy_weight: float | None = _ours(None)
    """The weight of a vacancy bias, if that is not left to validation."""

    def settings(self, stage: StageRecipe) -> Settings:
        """The arguments with which PyKEEN's pipeline would train one stage."""
        return {**self.arguments(), **stage.arguments()}

    def stored(self) -> Settings:
        """As nested mappings, without what may change when a run resumes."""
        own = {name: x for name, x in self.arguments(whole=True).items() if name not in ("device", "use_tqdm")}
        return {**own, "stages": [stage.arguments(whole=True) for stage in self.stages]}

    @classmethod
    def from_stored(cls, stored: Options) -> Self:
        """Undo :meth:`stored`."""
        return replace(cls.of(stored), stages=tuple(map(StageRecipe.of, stored["stages"])))
