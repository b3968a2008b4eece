"""Distance models with the graph updater."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from class_resolver import HintOrType
from pykeen.losses import Loss
from pykeen.models import ERModel
from pykeen.nn import Representation
from pykeen.triples import CoreTriplesFactory

from pykeen_mixed.errors import InputError
from pykeen_mixed.geometry.signature import ProductSpace
from pykeen_mixed.models.declarations import Stage
from pykeen_mixed.models.product import MuRMP, MuRMPAutoKT
from pykeen_mixed.nn.updater import GraphUpdaterRepresentation


@dataclass(frozen=True, kw_only=True)
class _UpdaterStage(Stage):
    updater: GraphUpdaterRepresentation

    def step_cost(self, batch_size: int, candidates: int) -> float:
        updater, entities = self.updater, self.model.num_entities
        near = min(entities, 2 * batch_size + candidates)
        degree = updater.edges.starts.diff().clamp_max(updater.max_neighbours or entities).float().mean().item()
        far = min(entities, near * (1 + degree))
        # Fitted to step times on a CPU: a layer costs about 40 scores an edge and 150 an entity.
        encoding = 40 * degree * (far + 4 * near) + 150 * (min(entities, far * (1 + degree)) + 4 * far)
        return 1.5 * batch_size * candidates + encoding


class M2GNN(MuRMPAutoKT):
    """MuRMP-autoKT on entities that two layers of graph attention have updated (Wang et al. 2021).

    :class:`~pykeen_mixed.nn.updater.GraphUpdaterRepresentation` has the updater's options, and
    :class:`~pykeen_mixed.models.product.MuRMP` all others.

    :param num_heads: 4 by default, and 1 without attention.

    ---
    name: M2GNN
    citation:
        author: Wang
        year: 2021
        link: https://doi.org/10.1145/3442381.3450118
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        **MuRMPAutoKT.hpo_default,
        "num_heads": {"type": int, "low": 0, "high": 2, "scale": "power_two"},
        "edge_dropout": {"type": float, "low": 0.1, "high": 0.6, "q": 0.1},
    }
    attends: ClassVar[bool] = True
    second_stages = ("apart", "together", "control")

    # PyKEEN's command line reads this signature alone, so it repeats the options of the base class.
    def __init__(
        self,
        *,
        embedding_dim: int = 200,
        signature: str | None = None,
        num_heads: int | None = None,
        edge_dropout: float = 0.3,
        max_neighbours: int = 16,
        curvature: float = 1.0,
        rotations: bool = False,
        self_loop_bias: bool = False,
        origin_biases: bool = False,
        loss: HintOrType[Loss] = None,
        **kwargs: Any,
    ) -> None:
        self._updater_options = {
            "num_heads": (4 if self.attends else 1) if num_heads is None else num_heads,
            "edge_dropout": edge_dropout,
            "max_neighbours": max_neighbours,
        }
        super().__init__(
            embedding_dim=embedding_dim,
            signature=signature,
            curvature=curvature,
            rotations=rotations,
            self_loop_bias=self_loop_bias,
            origin_biases=origin_biases,
            loss=loss,
            **kwargs,
        )
        self.options.update(self._updater_options)

    def _update(
        self, triples: CoreTriplesFactory, space: ProductSpace, vectors: Representation, translations: Representation
    ) -> tuple[Representation, Representation]:
        options: dict[str, Any] = {"attention": self.attends, **self._updater_options}
        updater = GraphUpdaterRepresentation(triples, base=vectors, relations=translations, space=space, **options)
        return updater, updater.relations

    @property
    def updater(self) -> GraphUpdaterRepresentation:
        return self.scorer.updaters[0]

    def staged(self, second_stage: str) -> list[Stage]:
        updated = self.without_updater() if second_stage == "control" else self
        return [
            Stage("embeddings", self.without_updater(), is_base=True),
            _UpdaterStage("updater", updated, refines=True, updater=self.updater),
        ]

    @classmethod
    def options_for_base(cls, base: ERModel) -> dict[str, Any]:
        if not isinstance(base, MuRMP) or isinstance(base, M2GNN):
            raise InputError(f"the pretrained model of {cls.__name__} must be MuRMP or one of its variants")
        return {"signature": base.default_signature} | {name: x for name, x in base.options.items() if x is not None}

    def load_base(self, trained: ERModel) -> None:
        self.without_updater().load_state_dict(trained.state_dict(), strict=False)

    def without_updater(self) -> Self:
        """The embeddings alone, sharing their parameters with this model."""
        entities = [self.updater.base, self.entity_representations[1]]
        return self.part(self.interaction, entities, [self.relation_representations[0], self.updater.relations.base])


class M2GCN(M2GNN):
    """M2GNN without attention: an entity's messages are divided by its degree.

    ---
    name: M2GCN
    citation:
        author: Wang
        year: 2021
        link: https://doi.org/10.1145/3442381.3450118
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        name: space for name, space in M2GNN.hpo_default.items() if name != "num_heads"
    }
    attends = False
