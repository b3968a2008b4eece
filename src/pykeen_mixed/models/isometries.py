"""The hyperbolic baselines RotH, RefH and AttH."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from class_resolver import HintOrType, OptionalKwargs
from pykeen.losses import Loss
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn

from pykeen_mixed.models.base import ScoreModel, options_of, signed_uniform_, table
from pykeen_mixed.models.components import Component
from pykeen_mixed.models.declarations import Family
from pykeen_mixed.nn.representations import small_normal_
from pykeen_mixed.scoring.isometries import AttHInteraction, IsometryScore, RefHInteraction, RotHInteraction


class IsometryModel(ScoreModel):
    """One hyperbolic component with a curvature for each relation (Chami et al. 2020)."""

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 4, "high": 9, "scale": "power_two"},
    }

    @staticmethod
    @abstractmethod
    def _parts() -> tuple[IsometryScore, dict[str, Any]]:
        """The score, and the name and initialiser of each relation vector that it adds."""

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        embedding_dim: int = 32,
        self_loop_bias: bool = False,
        loss: HintOrType[Loss] = None,
        regularizer: HintOrType[Regularizer] = None,
        regularizer_kwargs: OptionalKwargs = None,
        **kwargs: Any,
    ) -> None:
        options = options_of(locals())
        interaction, initializers = self._parts()
        entities, relations = triples_factory.num_entities, triples_factory.num_relations
        penalty = {"regularizer": regularizer, "regularizer_kwargs": regularizer_kwargs}
        super().__init__(
            triples_factory=triples_factory,
            interaction=interaction,
            entity_representations=[table(entities, embedding_dim, **penalty), table(entities, (), nn.init.zeros_)],
            relation_representations=[
                table(relations, embedding_dim, **penalty),
                table(relations, (), nn.init.ones_),
                *(table(relations, embedding_dim, initializer) for initializer in initializers.values()),
            ],
            self_loop_bias=self_loop_bias,
            loss=loss,
            **kwargs,
        )
        self.options = options

    @property
    @torch.no_grad()
    def relation_curvatures(self) -> Tensor:
        """The signed curvature of each relation id. :meth:`geometry` reports their mean."""
        return -IsometryScore.magnitude(self.relation_representations[1]())

    def geometry(self) -> list[dict[str, Any]]:
        size, curvature = self.options["embedding_dim"], self.relation_curvatures.mean().item()
        return [{"kind": "hyperbolic", "dimension": size, "curvature": curvature, "weight": 1.0}]

    @classmethod
    def family(cls, options: Mapping[str, Any]) -> Family:
        return Family("isometry")

    def components(self) -> list[Component]:
        return [part._replace(is_mean=True) for part in super().components()]

    def relation_tables(self) -> dict[str, Tensor]:
        tables = zip(("translation", "curvature", *self._parts()[1]), self.relation_representations, strict=True)
        return {**{name: table() for name, table in tables}, "curvature": self.relation_curvatures}


class RotH(IsometryModel):
    """A translation, Givens rotations and a second translation in hyperbolic space.

    ---
    name: RotH
    citation:
        author: Chami
        year: 2020
        link: https://arxiv.org/abs/2005.00545
    """

    @staticmethod
    def _parts() -> tuple[IsometryScore, dict[str, Any]]:
        return RotHInteraction(), {"rotation": signed_uniform_, "second_translation": small_normal_}


class RefH(IsometryModel):
    """Givens reflections and a translation in hyperbolic space.

    ---
    name: RefH
    citation:
        author: Chami
        year: 2020
        link: https://arxiv.org/abs/2005.00545
    """

    @staticmethod
    def _parts() -> tuple[IsometryScore, dict[str, Any]]:
        return RefHInteraction(), {"reflection": signed_uniform_}


class AttH(IsometryModel):
    """Attention between a rotation and a reflection, then a translation in hyperbolic space.

    ---
    name: AttH
    citation:
        author: Chami
        year: 2020
        link: https://arxiv.org/abs/2005.00545
    """

    @staticmethod
    def _parts() -> tuple[IsometryScore, dict[str, Any]]:
        return AttHInteraction(), {"rotation": signed_uniform_, "reflection": signed_uniform_, "context": small_normal_}
