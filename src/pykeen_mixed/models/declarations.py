"""What a model declares about itself, so that nothing above this package needs to know its class."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from pykeen import models as stock
from pykeen.models import ERModel, Model
from pykeen.nn import Embedding, modules
from torch import Tensor

from pykeen_mixed.adapters.modules import weight_of
from pykeen_mixed.errors import InputError
from pykeen_mixed.keywords import require_known
from pykeen_mixed.models.components import Component
from pykeen_mixed.nn.vacancies import Vacancies
from pykeen_mixed.scoring.base import as_real


class Family(NamedTuple):
    """What the recommended settings need to know of a class."""

    name: str
    signature: str = ""
    learns_curvature: bool = False
    terms: tuple["Family", ...] = ()
    takes_inverse_triples: bool = True


@dataclass(frozen=True)
class Stage:
    """A part of a model that one run of a training loop trains."""

    name: str
    model: Model
    """It shares its parameters with the whole."""
    refines: bool = False
    """Whether it starts as good as the stage before ended, and is kept only if validation improves."""
    is_base: bool = False
    """Whether a pretrained base takes its place."""
    weigh: Callable[[float], None] | None = None
    """Sets the part's weight in the whole, which validation chooses."""

    def step_cost(self, batch_size: int, candidates: int) -> float | None:
        """What a step costs, in scores of the first stage, if this stage has to earn its time."""
        return None

    @contextmanager
    def active(self) -> Iterator[None]:
        """Prepare the rest of the model while this part trains."""
        yield

    def abandon(self) -> str | None:
        """Leave the model usable after this stage diverged. If that drops the part, say whose weights remain."""
        return None


class Declarations:
    """The declarations of any PyKEEN model. Ours inherit them and refine them; see :func:`declared`."""

    second_stages: ClassVar[tuple[str, ...]] = ("apart", "together")
    self_loops: Embedding | None
    vacancies: Vacancies | None

    @property
    def subject(self) -> Any:
        """The model."""
        raise NotImplementedError

    @classmethod
    def family(cls, options: Mapping[str, Any]) -> Family:
        """The family of the class, when built with these options."""
        return Family("other")

    @classmethod
    def options_for_base(cls, base: ERModel) -> dict[str, Any]:
        """The options that make room for a pretrained base."""
        raise InputError("only M2GNN, M2GCN, MIG-TF, MIG-TF-QR and MixedSum take a pretrained base")

    def load_base(self, trained: ERModel) -> None:
        """Copy the weights of a pretrained base."""
        raise NotImplementedError

    def advice_given(self) -> None:
        """Note that our pipeline trains the model, so that it need not recommend it."""

    def rebuilding_options(self) -> dict[str, Any] | None:
        """The arguments with which the class builds this model again, if it keeps them."""
        return None

    def stages(self, second_stage: str) -> list[Stage]:
        """What trains first, and what second."""
        require_known([second_stage], self.second_stages, type(self.subject).__name__, "second_stage")
        return Declarations.staged(self, second_stage) if second_stage == "together" else self.staged(second_stage)

    def staged(self, second_stage: str) -> list[Stage]:
        """The stages when the parts do not train together."""
        return [Stage("model", self.subject)]

    def geometry(self) -> list[dict[str, Any]]:
        """The ``kind``, ``dimension``, signed ``curvature`` and ``weight`` of each component, as learned so far."""
        return []

    @property
    def curvatures(self) -> list[float]:
        """The signed curvature of each component."""
        return [component["curvature"] for component in self.geometry()]

    @property
    def weights(self) -> list[float]:
        """The weight of each component."""
        return [component["weight"] for component in self.geometry()]

    def extensions(self) -> list[str]:
        """The options in use that go beyond the papers."""
        return []

    def terms(self, used: bool = False) -> list["Declarations"]:
        """The terms of a sum, all or those with a weight, or the model itself; none if it has no entity vectors."""
        return [self] if len(getattr(self.subject, "entity_representations", ())) else []

    @torch.inference_mode()
    def vectors(self) -> Tensor:
        """A term's first table of entities ``(n, d)``, on the CPU and after any updater."""
        x = as_real(self.subject.eval().entity_representations[0]()).detach().cpu()
        return x.reshape(len(x), -1)

    def components(self) -> list[Component]:
        """The entities in each space of a term."""
        by_distance = isinstance(self.subject.interaction, modules.NormBasedInteraction | modules.RotatEInteraction)
        metric = "euclidean" if by_distance else "cosine"
        return [Component(type(self.subject).__name__, "flat", 0.0, 1.0, self.vectors(), metric=metric)]

    def entity_tables(self) -> dict[str, Tensor]:
        """A term's other tables with a row for each entity."""
        tables = enumerate(self.subject.entity_representations[1:], 2)
        return {f"{type(self.subject).__name__}_table{number}": table() for number, table in tables}

    def relation_tables(self) -> dict[str, Tensor]:
        """A term's tables with a row for each relation id."""
        name = self.geometry()[0]["kind"] if self.geometry() else type(self.subject).__name__
        return {name + f"_table{i + 1}" * bool(i): x() for i, x in enumerate(self.subject.relation_representations)}

    def relation_biases(self) -> dict[str, Tensor]:
        """What the whole model adds to its terms, for each relation id."""
        return {}

    def score_weights(self) -> dict[str, Tensor]:
        """The weights of a term's score itself, such as TuckER's core."""
        return self.subject.interaction.state_dict()

    def row_weights(self) -> dict[str, list[Tensor]]:
        """The parameters with a row for each of the ``entities``, and those with one for each of the ``relations``."""

        def under(*roots: Any) -> dict[int, Tensor]:
            tables = [x for root in roots if root is not None for x in root.modules() if isinstance(x, Embedding)]
            return {id(x): weight_of(x) for x in tables}

        relations = under(getattr(self.subject, "relation_representations", None), self.self_loops)
        entities = under(getattr(self.subject, "entity_representations", None))
        return {"entities": [x for k, x in entities.items() if k not in relations], "relations": [*relations.values()]}


@dataclass
class _Stock(Declarations):
    model: Model
    self_loops = vacancies = None

    @property
    def subject(self) -> Model:
        return self.model


def declared(model: Model) -> Declarations:
    """The declarations of one of our models, or of any other."""
    return model if isinstance(model, Declarations) else _Stock(model)


def family_of(cls: type, options: Mapping[str, Any]) -> Family:
    """The family of any class. One of PyKEEN's own has its name."""
    if issubclass(cls, Declarations):
        return cls.family(options)
    if issubclass(cls, stock.LiteralModel | stock.InductiveERModel):
        raise InputError(f"{cls.__name__} needs literals or an inference graph; train it with PyKEEN's own pipeline")
    name = cls.__name__ if cls.__module__.startswith("pykeen.") else "other"
    return Family(name, takes_inverse_triples=cls is not stock.RGCN)  # R-GCN makes its own


def options_for_base(cls: type, base: ERModel) -> dict[str, Any]:
    """The options with which any class takes a pretrained base."""
    return (cls if issubclass(cls, Declarations) else Declarations).options_for_base(base)
