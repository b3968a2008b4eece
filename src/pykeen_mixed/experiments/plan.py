"""From the arguments of the front door to a graph, a model class and the settings of each stage."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from pykeen.losses import PairwiseLoss, loss_resolver
from pykeen.models import Model, make_model_cls, model_resolver
from pykeen.training import training_loop_resolver

import pykeen_mixed.plugin  # noqa: F401  (for a checkout that is not installed)
from pykeen_mixed.errors import InputError
from pykeen_mixed.experiments.inputs import DATA_ARGUMENTS, graph_of, pretrained_base, sizes_of
from pykeen_mixed.experiments.recommended import Size, recommended
from pykeen_mixed.experiments.settings import display_name, look_up
from pykeen_mixed.models import MIGTF, MixedSum
from pykeen_mixed.presets.catalogue import find_preset
from pykeen_mixed.presets.settings import Settings, merge
from pykeen_mixed.training.loop import FusedTrainingLoop

STAGES = ("embeddings", "updater", "base", "curved")
_OWN_ARGUMENTS = ("stages", "second_stage", "pretrained", "preset")
_OF_THE_FUSED_LOOP = ("loss", "optimizer", "lr_scheduler", "training_loop")


def _normalized(layer: Mapping[str, Any]) -> Settings:
    """One spelling for what PyKEEN accepts in two, so that layers override each other."""
    layer = {name: value for name, value in layer.items() if value is not None or name == "lr_scheduler"}
    if "epochs" in layer:
        layer = merge(layer, {"training_kwargs": {"num_epochs": layer["epochs"]}})
        del layer["epochs"]
    if "stopper" in layer.get("training_kwargs", {}):
        layer = merge(layer, {"stopper": layer["training_kwargs"]["stopper"]})
        del layer["training_kwargs"]["stopper"]
    if "negative_sampler" in layer or layer.get("negative_sampler_kwargs"):
        layer = merge({"training_loop_kwargs": {"candidates": "sampled"}}, layer)
    if unknown := set(layer.get("stages", {})) - set(STAGES):
        raise InputError(f"there is no stage {min(unknown)!r}; the stages are {', '.join(STAGES)}")
    return layer


class Inherited(NamedTuple):
    """The settings with which another release began a run. Its presets and recommendations may have differed."""

    release: str | None
    model: str
    preset: str | None
    settings: Settings


class Plan:
    """A preset or the recommended settings, overridden by the caller's. Nothing is allocated yet."""

    needs_stock_loop = False
    """Set for a model without a three-part score. It gets PyKEEN's loop, unless the caller chose one."""

    def __init__(self, arguments: Mapping[str, Any], accepted: Any, inherited: Inherited | None = None) -> None:
        if unknown := set(arguments) - set(inspect.signature(accepted).parameters) - set(_OWN_ARGUMENTS):
            raise InputError(f"{accepted.__name__} has no argument {min(unknown)!r}")
        given = _normalized({k: v for k, v in arguments.items() if k not in (*DATA_ARGUMENTS, "pretrained")})
        preset = find_preset(given.pop("preset")) if "preset" in given else None
        if inherited is not None and inherited.preset != arguments.get("preset"):
            inherited = None
        if preset is not None:
            given.setdefault("model", preset.settings["model"] if inherited is None else inherited.model)
            if all(arguments.get(name) is None for name in ("dataset", "training")):
                arguments = {**arguments, "dataset": preset.dataset}
        self.seed: int = given.pop("random_seed", 0)
        if not 0 <= self.seed < 2**32:
            raise InputError(f"the seed must be between 0 and {2**32 - 1}, not {self.seed}")
        self.model = self._model(given)
        """A model class, or the caller's instance."""
        cls = type(self.model) if isinstance(self.model, Model) else self.model
        self.graph = graph_of(arguments, self.seed)
        self.base = None
        """The pretrained base of a sum."""
        if arguments.get("pretrained") is not None:
            if not issubclass(cls, MixedSum):
                raise InputError("only MIG-TF, MIG-TF-QR and MixedSum take a pretrained base")
            self.base = pretrained_base(arguments["pretrained"], self.graph)
            given = merge(given, {"model_kwargs": sizes_of(self.base, issubclass(cls, MIGTF))})
        built = self.model if isinstance(self.model, Model) else self.base
        inverse = (arguments.get("dataset_kwargs") or {}).get("create_inverse_triples", True)
        self.inverse_triples: bool = inverse if built is None else built.use_inverse_triples
        if isinstance(self.model, Model):
            given = {**given, "loss": self.model.loss}
        size = Size(len(self.graph.entities), max(1, len(self.graph.train)))
        options = getattr(self.model, "options", None) or given.get("model_kwargs", {})
        if inherited is not None and inherited.model == display_name(cls):
            own = inherited.settings
        elif preset is not None:
            own = _normalized({name: value for name, value in preset.settings.items() if name != "model"})
        else:
            own = recommended(cls, size, options)
        self._has_preset = preset is not None
        # A preset is complete, so that no recommended extension gets into a paper's formula.
        self._recommended = {"evaluator": "fused", "training_loop": "fused"} if self._has_preset else own
        self._chosen = [own, given] if self._has_preset else [given]

    @property
    def _overrides(self) -> list[Settings]:
        """The layers above the recommendation."""
        optimizer = {} if self._has_preset else {"optimizer": "adam", "optimizer_kwargs": {"lr": 0.01}}
        return [{"training_loop": "slcwa", **optimizer}] * self.needs_stock_loop + self._chosen

    @staticmethod
    def _model(given: Settings) -> Any:
        if "interaction" in given:
            if "model" in given or "dimensions" not in given:
                raise InputError("interaction needs dimensions, and takes the place of model")
            names = ("dimensions", "interaction", "interaction_kwargs")
            return make_model_cls(*(given.pop(name, None) for name in names))
        model = given.pop("model", "M2GNN")
        return model if isinstance(model, Model) else look_up(model_resolver, "model", model)

    def is_given(self, stage: str, *path: str) -> bool:
        """Whether this setting of a stage comes from anywhere but the recommendation."""
        value: Any = self._merged(self._overrides, stage)
        for name in path:
            value = (value or {}).get(name)
        return value is not None

    @staticmethod
    def _merged(layers: list[Settings], stage: str | None) -> Settings:
        merged = merge(*(x for layer in layers for x in (layer, _normalized(layer.get("stages", {}).get(stage, {})))))
        merged.pop("stages", None)
        return merged

    def fixes_epochs(self, stage: str) -> bool:
        """Whether the caller or the preset sets this stage apart, and a number of epochs holds for it."""
        is_named = any(stage in layer.get("stages", {}) for layer in self._chosen)
        return is_named and self.is_given(stage, "training_kwargs", "num_epochs")

    def settings(self, stage: str | None = None) -> Settings:
        """PyKEEN's arguments for a stage, or for the model as a whole."""
        settings = self._merged([self._recommended, *self._overrides], stage)
        if not issubclass(look_up(training_loop_resolver, "loop", settings["training_loop"]), FusedTrainingLoop):
            # The stock loops keep PyKEEN's optimiser and loss, since ours suit hundreds of shared negatives.
            ours = [name for key in _OF_THE_FUSED_LOOP for name in (key, f"{key}_kwargs")] + ["stages"]
            first = {name: value for name, value in self._recommended.items() if name not in ours}
            settings = self._merged(
                [merge(first, {"training_kwargs": {"label_smoothing": 0}}), *self._overrides], stage
            )
            settings.get("training_loop_kwargs", {}).pop("candidates", None)
        elif not self.is_given(stage or "", "training_loop_kwargs", "candidates"):
            loss = settings["loss"]
            kind = look_up(loss_resolver, "loss", loss) if isinstance(loss, str | type) else type(loss)
            if issubclass(kind, PairwiseLoss):
                pairs = {"training_loop_kwargs": {"candidates": "sampled"}, "training_kwargs": {"label_smoothing": 0}}
                settings = merge(settings, pairs)
        epochs = settings["training_kwargs"]["num_epochs"]
        if not isinstance(epochs, int) or epochs < 1:
            raise InputError(f"the number of epochs must be a positive integer, not {epochs!r}")
        return settings


def with_schedule(settings: Settings) -> Settings:
    """Let the cosine schedule end with the last epoch."""
    if settings.get("lr_scheduler") != "cosineannealing":
        return settings
    return merge({"lr_scheduler_kwargs": {"T_max": settings["training_kwargs"]["num_epochs"]}}, settings)
