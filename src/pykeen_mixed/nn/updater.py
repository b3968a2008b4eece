"""The graph updater as a PyKEEN representation."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from class_resolver import HintOrType, OptionalKwargs
from docdata import parse_docdata
from pykeen.nn import Representation, representation_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn

from pykeen_mixed.adapters.modules import Lookup
from pykeen_mixed.adapters.tensors import version_of
from pykeen_mixed.errors import InputError
from pykeen_mixed.geometry.signature import ProductSpace
from pykeen_mixed.geometry.stereographic import Space
from pykeen_mixed.nn.attention import LEAK, AttentionLayer
from pykeen_mixed.nn.edges import Block, Edges
from pykeen_mixed.nn.representations import MappedRelations, NearIdentity, small_normal_

KERNELS_FROM = 2**25
"""Edges times dimensions from which numba's kernels repay the seconds of their first compilation."""


class ComponentUpdater(nn.Module):
    """Two layers and the fusion (W₃ ⊗ e) ⊕ gate·e″ of one component."""

    def __init__(self, dimension: int, num_heads: int, attention: bool) -> None:
        super().__init__()
        head_dim = math.ceil(dimension / num_heads)
        self.first = AttentionLayer(dimension, dimension, head_dim, num_heads, False, attention)
        self.second = AttentionLayer(head_dim * num_heads, dimension, dimension, num_heads, True, attention)
        self.keep = NearIdentity(dimension)
        self.gate = nn.Parameter(torch.zeros(()))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.gate)

    def forward(self, space: Space, x: Tensor, relations: Tensor, mapped: Tensor, far: Block, near: Block) -> Tensor:
        update = self.second(self.first(x, relations, far), mapped, near)
        return self.fuse(space, x.index_select(0, far.own[near.own]), update)

    def fuse(self, space: Space, x: Tensor, update: Tensor) -> Tensor:
        """From the targets' own vectors and the second layer's."""
        kept, update = self.keep(x), self.gate * update
        if space.sign == 0:
            return kept + update
        # log(exp v) is v except past the antipode or the hyperbolic bound. Adding only the difference that the
        # update makes leaves a closed gate the identity there too.
        point = space.exp(kept)
        return kept + (space.log(space.add(point, space.exp(update).ambient)) - space.log(point.ambient))


@parse_docdata
class GraphUpdaterRepresentation(Lookup):
    """Entity vectors after two layers of attention over the training graph (Wang et al. 2021, Eq. 7–14).

    The paper concatenates and sums points of a curved space, which is not defined; here both happen in the tangent
    space, and only the last ⊕ is a Möbius sum. A learned gate on the update, which the paper lacks, starts closed, so
    that a new updater returns its base unchanged. Input and output are tangent vectors.

    In training, edges are dropped at random. Call :meth:`hide` before scoring a batch to leave out its own triples.

    :param triples_factory: the training triples. They and their inverses are the only edges.
    :param shape: the size of all components together.
    :param base: the entity vectors to update; a new table by default.
    :param relations: the relation vectors in the messages; a new table by default. The attribute ``relations`` is
        a representation of them after the updater's linear map.
    :param space: a signature, or the ``space`` of a product-manifold interaction, to share its curvatures.
    :param attention: without it, an entity's messages are averaged, as in M2GCN.
    :param edge_dropout: the share of edges left out of each training step.
    :param max_neighbours: the most edges sampled for each entity in a training step; ``None`` for all.

    ---
    name: Graph updater
    citation:
        author: Wang
        year: 2021
        link: https://doi.org/10.1145/3442381.3450118
    """

    def __init__(
        self,
        triples_factory: CoreTriplesFactory,
        max_id: int | None = None,
        shape: int | Sequence[int] = 96,
        base: HintOrType[Representation] = None,
        base_kwargs: OptionalKwargs = None,
        relations: HintOrType[Representation] = None,
        relations_kwargs: OptionalKwargs = None,
        space: str | ProductSpace = "HSE",
        num_heads: int = 4,
        attention: bool = True,
        edge_dropout: float = 0.3,
        max_neighbours: int | None = 16,
        **kwargs: Any,
    ) -> None:
        if max_id not in (None, triples_factory.num_entities):
            raise InputError(f"max_id is {max_id}, but the triples have {triples_factory.num_entities} entities")
        if num_heads < 1 or not 0 <= edge_dropout < 1:
            raise InputError(f"num_heads must be positive and edge_dropout in [0, 1), not {num_heads}, {edge_dropout}")

        if max_neighbours is not None and max_neighbours < 1:
            raise InputError(f"max_neighbours must be at least 1, not {max_neighbours}")

        def table(hint: Any, arguments: OptionalKwargs, rows: int, shape: Any) -> Representation:
            defaults = {"initializer": small_normal_} if hint is None else {}
            return representation_resolver.make(hint, {**defaults, **(arguments or {})}, max_id=rows, shape=shape)

        entities = table(base, base_kwargs, triples_factory.num_entities, shape)
        super().__init__(max_id=entities.max_id, shape=entities.shape, **{"unique": False, **kwargs})
        self.base = entities
        self.space = ProductSpace(space, learn_weights=False) if isinstance(space, str) else space
        sizes = [len(part) for part in self.space.split(torch.empty(self.shape))]
        if len(self.shape) != 1 or 0 in sizes:
            raise InputError(f"shape {self.shape} must be one number, at least 1 for each of {self.space.signature}")
        self.relations = MappedRelations(
            table(relations, relations_kwargs, triples_factory.num_relations, self.shape), sizes
        )
        self.components: Any = nn.ModuleList(ComponentUpdater(size, num_heads, attention) for size in sizes)
        self.edges = Edges(triples_factory)
        self.edge_dropout = edge_dropout
        self.max_neighbours = max_neighbours
        self._hidden: Tensor | None = None
        self._cache: tuple[Any, Tensor] | None = None

    def hide(self, head: Tensor | None, relation: Tensor, tail: Tensor | None) -> None:
        """Leave these triples and their inverse copies out of the graph, until the next update of the parameters.

        ``None`` stands for all the heads or tails that the graph has for the other two ids. Relations have the ids
        that ``score_hrt`` takes. Calls add up. Evaluation mode always sees the whole graph.
        """
        keys = self.edges.keys_of(head, relation, tail)
        self._hidden, self._cache = keys if self._hidden is None else torch.cat([self._hidden, keys]), None

    @property
    def is_hiding(self) -> bool:
        """Whether :meth:`hide` is in force."""
        return self._hidden is not None

    def forget(self) -> None:
        """Drop the cached encoding and show hidden triples again."""
        self._hidden = self._cache = None

    def _inputs(self, targets: Tensor) -> tuple[Block, Block, tuple[Tensor, ...]]:
        sampling = (self._hidden, self.edge_dropout, self.max_neighbours) if self.training else ()
        near = self.edges.block(targets, *sampling)
        far = self.edges.block(near.nodes, *sampling)
        relations = self.relations.base()
        if not self.edges.has_inverse_ids:  # an inverse edge translates the other way
            relations = torch.stack([relations, -relations], dim=1).flatten(0, 1)
        return far, near, (self.base(far.nodes), relations, self.relations.transform(relations))

    def _parts(self, *vectors: Tensor) -> list[tuple[Any, ...]]:
        return list(zip(self.components, self.space.components(), *map(self.space.split, vectors), strict=True))

    def _through_kernels(self, far: Block, near: Block, x: Tensor, relations: Tensor, mapped: Tensor) -> list[Tensor]:
        from pykeen_mixed.kernels.attention import attention_layers

        parts = self._parts(relations, mapped)
        first, second = zip(
            *((part.first.operands(a), part.second.operands(b)) for part, _, a, b in parts), strict=True
        )
        kept, hidden = attention_layers(x, far, LEAK, first, near.own)
        update = attention_layers(hidden, near, LEAK, second, near.own[:0])[1]
        return [part.fuse(*rest) for part, *rest in self._parts(kept, update)]

    def encode(self, ids: Tensor) -> Tensor:
        """The vectors of some entities, computed from their two-hop neighbourhood alone."""
        if not torch.is_grad_enabled() and not any(x.gate or x.keep.change.any() for x in self.components):
            return self.base(ids)  # as it began
        targets, positions = ids.unique(return_inverse=True)
        far, near, vectors = self._inputs(targets)
        if (
            vectors[0].is_cpu
            and vectors[0].dtype == torch.float32
            and len(self.edges.keys) * self.shape[0] >= KERNELS_FROM
        ):
            parts = self._through_kernels(far, near, *vectors)
        else:
            parts = [part(*rest, far, near) for part, *rest in self._parts(*vectors)]
        return nn.functional.embedding(positions, torch.cat(parts, dim=-1))

    @torch.no_grad()
    def attention(self, entity: int) -> tuple[Tensor, Tensor, Tensor]:
        """An entity's edges: their relations (2r, or 2r + 1 if it is the tail), their other ends, and the attention.

        The attention has the shape ``(m, c, 2, heads)``, for the components and the two layers.
        """
        far, near, vectors = self._inputs(torch.tensor([entity], device=self.edges.keys.device))
        layers = [
            torch.stack(
                [
                    part.first.weights(x, relations, far)[far.target == near.own],
                    part.second.weights(part.first(x, relations, far), mapped, near),
                ],
                dim=1,
            )
            for part, _, x, relations, mapped in self._parts(*vectors)
        ]
        return near.relation, near.nodes[near.source], torch.stack(layers, dim=1)

    def _state(self) -> tuple[Any, ...]:
        versions = list(map(version_of, self.parameters()))
        return self.training, torch.is_grad_enabled(), torch.is_inference_mode_enabled(), versions

    def _encoding(self) -> Tensor:
        state = self._state()
        if self._cache is None or self._cache[0] != state:
            encoding = self.encode(torch.arange(self.max_id, device=self.edges.keys.device))
            if encoding.requires_grad:  # its graph is gone after one backward pass
                owner = weakref.ref(self)
                encoding.register_hook(lambda _: setattr(owner(), "_cache", None) if owner() else None)
            self._cache = state, encoding
        return self._cache[1]

    def look_up(self, indices: Tensor | None) -> Tensor:
        if indices is None:
            return self._encoding()
        indices = indices.to(self.edges.keys.device)
        if self.training and self._cache is None and indices.numel() < self.max_id:
            return self.encode(indices)
        return nn.functional.embedding(indices, self._encoding())

    # The cache is keyed by the parameters' versions. Writes through ``.data`` change none, so each event that may
    # bring one drops it too.

    def post_parameter_update(self) -> None:
        self.forget()

    def reset_parameters(self) -> None:
        self.forget()

    def train(self, mode: bool = True) -> "GraphUpdaterRepresentation":
        if mode != self.training:
            self.forget()
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_hidden": None, "_cache": None}
