"""The tetrahedron score as a model."""

from collections.abc import Mapping
from typing import Any, ClassVar

from class_resolver import HintOrType, OptionalKwargs
from pykeen.losses import Loss
from pykeen.nn import Representation
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory
from torch import nn

from pykeen_mixed.geometry.stereographic import Ambient, Space, dot
from pykeen_mixed.models.base import ScoreModel, options_of, table
from pykeen_mixed.models.components import Component
from pykeen_mixed.models.declarations import Family
from pykeen_mixed.nn.representations import OrthonormalRepresentation
from pykeen_mixed.scoring.tetrahedron import TPTFInteraction


class TPTF(ScoreModel):
    """Tetrahedron pooling tensor factorisation (Yusupov et al. 2025, Eq. 4).

    :class:`~pykeen_mixed.scoring.tetrahedron.TPTFInteraction` has the formula and its options.

    :param orthonormal_relations: use the orthonormal factor of the relation table, as MIG-TF-QR does.

    ---
    name: TPTF
    citation:
        author: Yusupov
        year: 2025
        link: https://arxiv.org/abs/2504.02589
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 4, "high": 8, "scale": "power_two"},
        "beta": {"type": float, "low": 0.5, "high": 2.0, "log": True},
        "dropout": {"type": float, "low": 0.0, "high": 0.4, "q": 0.1},
    }
    interaction: TPTFInteraction

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        embedding_dim: int = 100,
        beta: float = 1.3,
        swapped: bool = False,
        scale: float = 20.0,
        dropout: float = 0.0,
        orthonormal_relations: bool = False,
        self_loop_bias: bool = False,
        loss: HintOrType[Loss] = None,
        regularizer: HintOrType[Regularizer] = None,
        regularizer_kwargs: OptionalKwargs = None,
        **kwargs: Any,
    ) -> None:
        options = options_of(locals())
        penalty = {"regularizer": regularizer, "regularizer_kwargs": regularizer_kwargs}
        relations: Representation = table(
            triples_factory.num_relations, embedding_dim, nn.init.xavier_normal_, **penalty
        )
        if orthonormal_relations:
            relations = OrthonormalRepresentation(relations.max_id, base=relations)
        super().__init__(
            triples_factory=triples_factory,
            interaction=TPTFInteraction(beta=beta, swapped=swapped, scale=scale, dropout=dropout),
            entity_representations=table(triples_factory.num_entities, embedding_dim, **penalty),
            relation_representations=relations,
            self_loop_bias=self_loop_bias,
            loss=loss,
            **kwargs,
        )
        self.options = options

    def geometry(self) -> list[dict[str, Any]]:
        size, weight = self.options["embedding_dim"], self.interaction.scale.item()
        return [{"kind": "hyperbolic", "dimension": size, "curvature": -1 / self.interaction.beta, "weight": weight}]

    @classmethod
    def family(cls, options: Mapping[str, Any]) -> Family:
        return Family("tetrahedron")

    def components(self) -> list[Component]:
        beta, x = self.interaction.beta, self.vectors().double()  # the hyperboloid's last d coordinates
        tangent = Space(-1, 1 / beta).log(Ambient(x, dot(x, x) / (1 + (1 + dot(x, x) / beta).sqrt())))
        return [Component("hyperbolic", "hyperbolic", -1 / beta, 1.0, tangent, "ambient")]

    def extensions(self) -> list[str]:
        return ["swapped"] * self.interaction.swapped + super().extensions()
