"""Models, representations and data sets."""

import copy
from abc import abstractmethod
from typing import Any, TypeVar

from pykeen.models import ERModel, Model
from pykeen.nn import Embedding, Representation
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

Module = TypeVar("Module", bound=nn.Module)
NormBase = _NormBase
"""The state of a batch norm. PyKEEN does not take it for one."""


class Lookup(Representation):
    """A representation that is written as :meth:`look_up`."""

    @abstractmethod
    def look_up(self, indices: Tensor | None) -> Tensor:
        """The vectors of some ids, or of all, before any normaliser, regulariser or dropout."""

    def forget(self) -> None:
        """Drop what is cached. This is called when the module changes its device or type."""

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        return self.look_up(indices)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self.forget()
        return super()._apply(*args, **kwargs)


class Derived(Model):
    """A model that answers through another, and has nothing of its own to reset or to regularise."""

    def _reset_parameters_(self) -> None:
        raise NotImplementedError(f"a {type(self).__name__} does not train; train the model that it is made from")

    def _get_entity_len(self, *, mode: Any) -> int:
        return self.num_entities

    def collect_regularization_term(self) -> Any:
        return 0.0


def weight_of(table: Embedding) -> Tensor:
    """The parameter behind a table."""
    return table._embeddings.weight


def plain_weight(table: Representation, sparse: bool = False) -> Tensor | None:
    """The trained parameter whose rows a look-up gives as they are; if ``sparse``, only one with such gradients."""
    if type(table) is not Embedding or any(x is not None for x in (table.normalizer, table.regularizer, table.dropout)):
        return None
    return weight_of(table) if weight_of(table).requires_grad and table._embeddings.sparse >= sparse else None


def shallow_copy(module: Module) -> Module:
    """A module with the same children, any of which can be replaced in the copy alone."""
    other = copy.copy(module)
    other._modules = dict(module._modules)
    return other


def check_scoring(model: ERModel, mode: Any, slice_size: int | None = None) -> None:
    """Refuse what PyKEEN's own ``score_*`` methods would: an inductive mode, or slices under batch norm."""
    model._get_entity_representations_from_inductive_mode(mode=mode)
    model._check_slicing(slice_size=slice_size)


def entity_count(model: Model, mode: Any) -> int:
    """The number of candidates. An inductive model has other entities in each mode."""
    return model.num_entities if mode is None else model._get_entity_len(mode=mode) or model.num_entities


def scores_as_stock(model: ERModel) -> bool:
    """Whether the model's scores are its interaction on its representations, and nothing else."""
    methods = ("score_hrt", "score_t", "score_h", "_get_representations")
    return all(getattr(type(model), name) is getattr(ERModel, name) for name in methods)


def fetch(dataset: Any) -> None:
    """Download the files of a lazy data set."""
    dataset._load()


def frame_of(dataset: Any) -> Any:
    """The data frame of a data set that is one table."""
    return dataset._get_df()
