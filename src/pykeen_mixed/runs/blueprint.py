"""A model as plain values and tensors, from which it is built again without pickle."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pykeen.losses import Loss
from pykeen.models import ERModel, Model, model_resolver
from pykeen.nn.modules import interaction_resolver
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

import pykeen_mixed.plugin  # noqa: F401  (for a checkout that is not installed)
from pykeen_mixed.errors import InputError
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.models.scorer import forget_encodings

_DROPPED = re.compile(r"initializer|^loss|^random_seed$")
_FOR_TRAINING = re.compile("regularizer|constrainer")
"""Options that change no score, and so are kept only if they are plain."""
_READS_FILES = re.compile("representation|tokenizer")
"""Through these, PyKEEN can be made to download or unpickle a file."""
_KINDS = ("entity", "relation")
_ADVICE = "PyKEEN's save_to_directory can pickle it"


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if not isinstance(value, Mapping):
        raise InputError(f"the model cannot be saved, as its option {name} is an object; give it by name, or {_ADVICE}")
    options = {}
    for key, item in value.items():
        if _READS_FILES.search(key):
            raise InputError(f"a saved model cannot have the option {key}; {_ADVICE}")
        try:
            if not _DROPPED.search(key):
                options[key] = _plain(item, key)
        except InputError:
            if not _FOR_TRAINING.search(key):
                raise
    return options


def _logged_options(cls: type, configuration: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that the pipeline logged, without those left at their default."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}
    options = {k: v for k, v in defaults.items() if isinstance(v, int | float)} | (
        configuration.get("model_kwargs") or {}
    )
    # A default that is a number stays, so that the run survives a change of it in PyKEEN.
    return {k: v for k, v in options.items() if isinstance(v, int | float) or v is not defaults.get(k, ...)}


def weights_of(model: Model) -> dict[str, Tensor]:
    """The tensors that scores depend on. One that several modules share appears under its first name."""
    skipped = tuple(
        f"{name}." for name, x in model.named_modules(remove_duplicate=False) if isinstance(x, Loss | Regularizer)
    )
    first: dict[int, tuple[str, Tensor]] = {}
    for name, x in model.state_dict(keep_vars=True).items():
        if not name.startswith(skipped):
            first.setdefault(id(x), (name, x.detach()))
    return dict(first.values())


def options_in(blueprint: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a blueprint, checked again since it may come from a file."""
    return _plain(blueprint["options"], "options")


def _name_in(resolver: Any, cls: type) -> str | None:
    return next((name for name, x in {**resolver.synonyms, **resolver.lookup_dict}.items() if x is cls), None)


def _known(resolver: Any, name: str) -> Any:
    try:
        return resolver.lookup(name)
    except KeyError:
        raise InputError(f"the run needs the class {name!r}; import and register it before loading the run") from None


def _of_parts(model: ERModel, configuration: Mapping[str, Any]) -> dict[str, Any]:
    """A plain ``ERModel`` is its interaction and the shapes of its tables."""
    cls = type(model.interaction)
    if (name := _name_in(interaction_resolver, cls)) is None:
        raise InputError(
            f"a model with {cls.__name__} cannot be saved until you call interaction_resolver.register on it; "
            f"or {_ADVICE}"
        )
    shapes = {kind: [list(x.shape) for x in getattr(model, f"{kind}_representations")] for kind in _KINDS}
    options = _plain(
        getattr(model, "interaction_kwargs", None) or configuration.get("interaction_kwargs") or {}, "options"
    )
    return {"class": "ERModel", "interaction": name, "options": options, **shapes}


def build(blueprint: Mapping[str, Any], training: CoreTriplesFactory, weights: Mapping[str, Tensor]) -> Model:
    """The model on the CPU, in evaluation mode. Torch's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        options, cls = options_in(blueprint), ERModel
        if "interaction" in blueprint:
            tables = {f"{kind}_representations_kwargs": [{"shape": x} for x in blueprint[kind]] for kind in _KINDS}
            options = {"interaction": _known(interaction_resolver, blueprint["interaction"])(**options), **tables}
        else:
            cls = _known(model_resolver, blueprint["class"])
        model = cls(triples_factory=training, random_seed=NoRandomSeedNecessary, **options)
    if blueprint.get("double"):
        model.double()
    own = weights_of(model)
    for name in sorted(own.keys() | weights.keys()):
        if name not in own or name not in weights or own[name].shape != weights[name].shape:
            raise ValueError(f"the weights {name} do not fit a {cls.__name__} with these options")
        own[name].copy_(weights[name])
    return model.eval()


def blueprint_of(model: Model, training: CoreTriplesFactory, configuration: Mapping[str, Any]) -> dict[str, Any]:
    """The class and arguments of a model. For a class of PyKEEN's, a rebuilt copy has to give the same scores.

    :param configuration: what the pipeline logged.
    :raises InputError: if only pickle could save the model.
    """
    cls = type(model)
    own = declared(model).rebuilding_options()
    if (name := _name_in(model_resolver, cls)) is not None:
        blueprint = {
            "class": name,
            "options": _plain(_logged_options(cls, configuration) if own is None else own, "options"),
        }
    elif isinstance(model, ERModel) and cls.__module__.startswith("pykeen."):
        blueprint = _of_parts(model, configuration)
    else:
        raise InputError(f"{cls.__name__} cannot be saved until you call model_resolver.register on it; or {_ADVICE}")
    if any(x.dtype == torch.float64 for x in model.parameters()):
        blueprint["double"] = True
    if own is None and not _is_faithful(blueprint, model, training):
        raise InputError(
            f"this {cls.__name__} cannot be built again from its options; give the pipeline its name and "
            f"model_kwargs instead of an instance, or {_ADVICE}"
        )
    return blueprint


@torch.no_grad()
def _is_faithful(blueprint: Mapping[str, Any], model: Model, training: CoreTriplesFactory) -> bool:
    triples, was_training = training.mapped_triples[:: max(1, training.num_triples // 64)], model.training
    try:
        copy = build(blueprint, training, weights_of(model)).to(model.device)  # a GPU may round convolutions to TF32
        expected = model.predict_hrt(triples.clone())
        return torch.allclose(copy.predict_hrt(triples.clone()), expected, rtol=1e-3, atol=1e-5, equal_nan=True)
    except (ValueError, TypeError, KeyError, AssertionError):
        return False
    finally:
        model.train(was_training)
        forget_encodings(model)
