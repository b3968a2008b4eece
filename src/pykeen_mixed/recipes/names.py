"""The classes that a recipe names, and the arguments that they take."""

from typing import Any

from class_resolver.contrib.torch import lr_scheduler_resolver, optimizer_resolver
from class_resolver.utils import normalize_string
from pykeen.evaluation import evaluator_resolver
from pykeen.losses import loss_resolver
from pykeen.models import model_resolver
from pykeen.regularizers import regularizer_resolver
from pykeen.sampling import negative_sampler_resolver
from pykeen.stoppers import stopper_resolver
from pykeen.training import training_loop_resolver

import pykeen_mixed.plugin  # noqa: F401  (for a checkout that is not installed)
from pykeen_mixed.errors import InputError
from pykeen_mixed.wording import nearest

RESOLVERS: dict[str, Any] = {
    "model": model_resolver,
    "regularizer": regularizer_resolver,
    "evaluator": evaluator_resolver,
    "loss": loss_resolver,
    "optimizer": optimizer_resolver,
    "lr_scheduler": lr_scheduler_resolver,
    "training_loop": training_loop_resolver,
    "negative_sampler": negative_sampler_resolver,
    "stopper": stopper_resolver,
}


def class_of(argument: str, hint: Any) -> Any:
    """The class that an argument of the pipeline names, is or has. A wrong name is an error with the nearest ones."""
    if not (hint is None or isinstance(hint, str | type)):
        return type(hint)
    try:
        return RESOLVERS[argument].lookup(hint)
    except (KeyError, ValueError, TypeError):
        names = nearest(str(hint), map(display_name, RESOLVERS[argument]))
        raise InputError(f"there is no {argument} {hint!r}; the nearest names are {names}") from None


def display_name(cls: type) -> str:
    """The name as its paper writes it, where PyKEEN resolves that."""
    name = (getattr(cls, "__docdata__", None) or {}).get("name", "")
    return name if normalize_string(name) == normalize_string(cls.__name__) else cls.__name__
