"""The model that a recipe describes, in earnest or as a sketch."""

from typing import Any

import torch
from pykeen.models import Model
from pykeen.nn.quaternion import multiplication_table
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary

from pykeen_mixed.adapters.tensors import tree_leaves
from pykeen_mixed.errors import InputError, MixedError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.memory import is_out_of_memory
from pykeen_mixed.models.scorer import forget_encodings
from pykeen_mixed.recipes.names import class_of
from pykeen_mixed.recipes.recipe import Choice


def build_model(model: Choice, training: CoreTriplesFactory, **others: Any) -> Model:
    """The model on the CPU, or the caller's own instance. What the class refuses is one line."""
    if isinstance(model.hint, Model):
        return model.hint
    cls = class_of("model", model.hint)
    try:
        return cls(triples_factory=training, **{**others, **model.kwargs})
    except MixedError:
        raise
    except (ValueError, TypeError, AssertionError, RuntimeError, OverflowError, MemoryError) as error:
        cause = str(error).partition("\n")[0]
        if is_out_of_memory(error) or "overflow" in cause.lower():
            raise InputError(f"the model does not fit in memory ({cause}); use a smaller dimension (--dim)") from error
        raise InputError(f"{cls.__name__} cannot be built ({cause}); change --dim or its other options") from error


@torch.no_grad()
def probe(model: Model, training: CoreTriplesFactory) -> None:
    """Refuse, before it trains, a model that cannot score all entities or that masks some."""
    name, triples = type(model).__name__, training.mapped_triples[:2]
    try:
        scores = [model.predict(triples.clone(), target=side) for side in ("tail", "head")]
    except (RuntimeError, ValueError, NotImplementedError) as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot score ({cause}); change --dim or its other options") from error
    finally:
        forget_encodings(model.train())
    if not all(x.isfinite().all() for x in scores) or not any(x.requires_grad for x in model.parameters()):
        raise InputError(f"{name} masks candidates or has nothing to learn; train it with PyKEEN's own pipeline")


def sketch(model: Choice, graph: Graph, inverse_triples: bool) -> Model | None:
    """The model on the meta device, where it has sizes and takes no memory; ``None`` if it cannot be built there."""
    if isinstance(model.hint, Model):
        return model.hint
    if any(isinstance(x, torch.nn.Module | torch.Tensor) for x in tree_leaves(model.kwargs)):
        return None
    stub = CoreTriplesFactory(torch.tensor(graph.train[:1]), len(graph.entities), len(graph.relations), inverse_triples)
    try:
        with torch.device("meta"):
            return build_model(model, stub, random_seed=NoRandomSeedNecessary)
    except Exception:  # it needs real numbers, or has a bad option, which building it in earnest reports
        return None
    finally:
        multiplication_table.cache_clear()  # or QuatE would keep one without numbers
