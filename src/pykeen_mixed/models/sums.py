"""A Euclidean factorisation plus a curved term."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import torch
from class_resolver import HintOrType, OptionalKwargs
from class_resolver.utils import normalize_string
from pykeen.losses import Loss
from pykeen.models import ComplEx, ERModel, TuckER
from pykeen.regularizers import Regularizer, regularizer_resolver
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary

from pykeen_mixed.errors import InputError
from pykeen_mixed.keywords import require_keywords
from pykeen_mixed.models.base import ScoreModel, options_of, require_dimension
from pykeen_mixed.models.declarations import Declarations, Family, Stage, declared, family_of
from pykeen_mixed.models.product import MuRMPAutoKT
from pykeen_mixed.models.scorer import Scorer
from pykeen_mixed.models.tetrahedron import TPTF
from pykeen_mixed.nn.representations import small_normal_
from pykeen_mixed.scoring.euclidean import allow_small_batches
from pykeen_mixed.scoring.sum import SumInteraction

_SMALL = {"entity_initializer": small_normal_, "relation_initializer": small_normal_, "regularizer": None}
BASES: dict[str, tuple[type[ERModel], dict[str, Any]]] = {"tucker": (TuckER, {}), "complex": (ComplEx, _SMALL)}
CURVED: dict[str, tuple[type[ScoreModel], dict[str, Any]]] = {"tptf": (TPTF, {}), "product": (MuRMPAutoKT, {})}


def _choice(choices: Mapping[str, Any], option: str, name: str) -> Any:
    if (key := normalize_string(name)) not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {name!r}")
    return choices[key]


def _term(choices: Mapping[str, Any], option: str, name: str, **kwargs: Any) -> Any:
    cls, defaults = _choice(choices, option, name)
    require_keywords(kwargs, cls, f"{option}_kwargs")
    require_dimension(kwargs["embedding_dim"])
    if kwargs.get("relation_dim") is not None:
        require_dimension(kwargs["relation_dim"])
    return cls(**{**defaults, **kwargs}, random_seed=NoRandomSeedNecessary)


@dataclass(frozen=True, kw_only=True)
class _TermStage(Stage):
    whole: "MixedSum"

    @contextmanager
    def active(self) -> Iterator[None]:
        self.whole.freeze_base(not self.is_base)
        try:
            yield
        finally:
            self.whole.freeze_base(False)

    def abandon(self) -> str | None:
        self.whole.curved_weight = 0.0
        if self.is_base:
            return None
        self.whole.curved.reset_parameters_()
        return "of the base"


class MixedSum(ScoreModel):
    """TuckER or ComplEx, plus a weighted TPTF or product-manifold score. Neither paper has this in general.

    PyKEEN's pipeline trains both terms together. :func:`pykeen_mixed.pipeline` trains them in stages.

    :param embedding_dim: the dimension of the base.
    :param base: ``"TuckER"`` or ``"ComplEx"``; ``base_kwargs`` go to that PyKEEN model.
    :param curved: ``"TPTF"`` or ``"product"``; ``curved_kwargs`` go to ``TPTF`` or ``MuRMP-autoKT``.
    :param curved_dim: the ``embedding_dim`` of the curved term.
    :param curved_weight: its weight, until validation chooses another. The base has the weight 1.

    ---
    name: MixedSum
    citation:
        author: Yusupov
        year: 2025
        link: https://arxiv.org/abs/2504.02589
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 5, "high": 8, "scale": "power_two"},
        "curved_dim": {"type": int, "low": 4, "high": 7, "scale": "power_two"},
    }
    interaction: SumInteraction
    second_stages = ("apart", "together", "poster")
    _frozen = False

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        embedding_dim: int = 200,
        base: str = "ComplEx",
        base_kwargs: Mapping[str, Any] | None = None,
        curved: str = "product",
        curved_dim: int = 64,
        curved_kwargs: Mapping[str, Any] | None = None,
        curved_weight: float = 1.0,
        self_loop_bias: bool = False,
        loss: HintOrType[Loss] = None,
        regularizer: HintOrType[Regularizer] = None,
        regularizer_kwargs: OptionalKwargs = None,
        **kwargs: Any,
    ) -> None:
        options = options_of(locals())
        first = _term(
            BASES, "base", base, triples_factory=triples_factory, embedding_dim=embedding_dim, **(base_kwargs or {})
        )
        second = _term(
            CURVED, "curved", curved, triples_factory=triples_factory, embedding_dim=curved_dim, **(curved_kwargs or {})
        )
        allow_small_batches(first.interaction)
        entities = [*first.entity_representations, *second.entity_representations]
        if regularizer is not None:
            for vectors in entities[:2]:
                vectors.regularizer = regularizer_resolver.make(regularizer, regularizer_kwargs)
        super().__init__(
            triples_factory=triples_factory,
            interaction=SumInteraction([first.interaction, second.interaction], weights=[1.0, curved_weight]),
            entity_representations=entities,
            relation_representations=[*first.relation_representations, *second.relation_representations],
            self_loop_bias=self_loop_bias or second.self_loops is not None,
            loss=loss,
            **kwargs,
        )
        self.options = options
        second.self_loops = self.self_loops
        self._terms = first, second  # a tuple, so that their modules are registered once

    @property
    def base(self) -> ERModel:
        """The first term as PyKEEN's own model, sharing its parameters with this one."""
        return self._terms[0]

    @property
    def curved(self) -> ScoreModel:
        """The second term as a model, with the self-loop bias, sharing its parameters with this one."""
        return self._terms[1]

    @property
    def curved_weight(self) -> float:
        """The weight of the curved term, its self-loop bias included."""
        return self.interaction.weights[1].item()

    @curved_weight.setter
    def curved_weight(self, weight: float) -> None:
        self.interaction.weights[1] = weight

    @property
    def scorer(self) -> Scorer:
        return super().scorer._replace(loop_weight=self.interaction.weights[1])

    def freeze_base(self, frozen: bool = True) -> None:
        """Stop or resume training the base. Frozen, it has no dropout and keeps its batch-norm statistics."""
        self._frozen = frozen
        self.base.requires_grad_(not frozen)
        self.train(self.training)

    def reset_parameters_(self) -> Self:
        """Start afresh, as every loop does unless it continues. A frozen base keeps its weights."""
        kept = copy.deepcopy(self.base.state_dict()) if self._frozen else None
        super().reset_parameters_()
        if kept is not None:
            self.base.load_state_dict(kept)
        return self

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for term in self._terms:
            term.train(mode and not (self._frozen and term is self.base))
        return self

    @torch.no_grad()
    def load_base(self, trained: ERModel) -> None:
        """Copy the weights of a trained model of the base's class and sizes, with the same ids."""
        ours, theirs = self.base.state_dict(), trained.state_dict()
        if not isinstance(trained, type(self.base)) or any(
            name not in theirs or theirs[name].shape != x.shape for name, x in ours.items()
        ):
            raise InputError(f"the pretrained model must be a {type(self.base).__name__} with the sizes of the base")
        self.base.load_state_dict({name: theirs[name] for name in ours})

    @classmethod
    def family(cls, options: Mapping[str, Any]) -> Family:
        base = _choice(BASES, "base", options.get("base", "ComplEx"))[0]
        curved = _choice(CURVED, "curved", options.get("curved", "product"))[0]
        return Family("sum", terms=(family_of(base, {}), curved.family(options.get("curved_kwargs") or {})))

    @classmethod
    def options_for_base(cls, base: ERModel) -> dict[str, Any]:
        sizes: dict[str, Any] = {}
        if isinstance(base, TuckER):
            sizes["relation_dim"] = base.relation_representations[0].shape[0]
            sizes["apply_batch_normalization"] = base.interaction.head_batch_norm is not None
        size = base.entity_representations[0].shape[0]
        return {"embedding_dim": size, "base": type(base).__name__, "base_kwargs": sizes}

    def staged(self, second_stage: str) -> list[Stage]:
        base = _TermStage("base", self.base, is_base=True, whole=self)
        if second_stage == "poster":
            return [base, _TermStage("curved", self, whole=self)]
        weigh = partial(setattr, self, "curved_weight")
        return [base, _TermStage("curved", self.curved, weigh=weigh, whole=self)]

    def terms(self, used: bool = False) -> list[Declarations]:
        return [declared(self.base), *[self.curved] * bool(self.curved_weight or not used)]

    def geometry(self) -> list[dict[str, Any]]:
        flat = {"kind": type(self.base).__name__, "dimension": self.options["embedding_dim"], "curvature": 0.0}
        curved = [{**part, "weight": part["weight"] * self.curved_weight} for part in self.curved.geometry()]
        return [{**flat, "weight": 1.0}, *curved]

    def extensions(self) -> list[str]:
        return list(dict.fromkeys(self.curved.extensions() + super().extensions()))


class MIGTF(MixedSum):
    """TuckER plus the tetrahedron score (Yusupov et al. 2025, Eq. 2), with the authors' settings for WN18RR.

    :param hyperbolic_dim: the dimension of the tetrahedron term.
    :param base_kwargs: further arguments of :class:`pykeen.models.TuckER`, such as its dropouts.
    :param curved_kwargs: further arguments of :class:`~pykeen_mixed.models.tetrahedron.TPTF`.

    ---
    name: MIG-TF
    citation:
        author: Yusupov
        year: 2025
        link: https://arxiv.org/abs/2504.02589
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": MixedSum.hpo_default["embedding_dim"],
        "relation_dim": {"type": int, "low": 4, "high": 7, "scale": "power_two"},
        "hyperbolic_dim": MixedSum.hpo_default["curved_dim"],
        "beta": TPTF.hpo_default["beta"],
    }
    orthonormal_relations: ClassVar[bool] = False

    def __init__(
        self,
        *,
        embedding_dim: int = 200,
        relation_dim: int = 30,
        hyperbolic_dim: int = 50,
        beta: float = 1.3,
        swapped: bool = False,
        self_loop_bias: bool = False,
        base_kwargs: Mapping[str, Any] | None = None,
        curved_kwargs: Mapping[str, Any] | None = None,
        loss: HintOrType[Loss] = None,
        **kwargs: Any,
    ) -> None:
        options = options_of(locals())
        tucker = {"relation_dim": relation_dim, "dropout_0": 0.2, "dropout_1": 0.2, "dropout_2": 0.3}
        tptf = {"beta": beta, "swapped": swapped, "orthonormal_relations": self.orthonormal_relations}
        super().__init__(
            embedding_dim=embedding_dim,
            base="TuckER",
            base_kwargs={**tucker, **(base_kwargs or {})},
            curved="TPTF",
            curved_dim=hyperbolic_dim,
            curved_kwargs={**tptf, **(curved_kwargs or {})},
            self_loop_bias=self_loop_bias,
            loss=loss,
            **kwargs,
        )
        self.options = options

    @classmethod
    def family(cls, options: Mapping[str, Any]) -> Family:
        return super().family({"base": "TuckER", "curved": "TPTF"})._replace(name="poster")

    @classmethod
    def options_for_base(cls, base: ERModel) -> dict[str, Any]:
        options = super().options_for_base(base)
        del options["base"]
        return {**options, "relation_dim": options["base_kwargs"].pop("relation_dim", 30)}


class MIGTFQR(MIGTF):
    """MIG-TF whose hyperbolic relation vectors are the orthonormal factor of their QR decomposition.

    ---
    name: MIG-TF-QR
    citation:
        author: Yusupov
        year: 2025
        link: https://arxiv.org/abs/2504.02589
    """

    orthonormal_relations = True
