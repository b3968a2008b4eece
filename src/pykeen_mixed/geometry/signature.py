"""A product of spaces of constant curvature: its components, curvatures and weights."""

import math
import re

import torch
from torch import Tensor, nn

from pykeen_mixed.errors import InputError
from pykeen_mixed.geometry.numerics import CURVATURE_RANGE, bounded_exp
from pykeen_mixed.geometry.stereographic import Space

SIGNS = {"H": -1, "S": 1, "E": 0}
KINDS = {-1: "hyperbolic", 1: "spherical", 0: "flat"}


def component_names(kinds: list[str]) -> list[str]:
    """Each component's kind, with a number where there are several of it."""
    return [kind + f" {kinds[: i + 1].count(kind)}" * (kinds.count(kind) > 1) for i, kind in enumerate(kinds)]


class ProductSpace(nn.Module):
    """Hyperbolic, spherical and flat components side by side in one vector.

    :param signature: a letter for each component, ``H``, ``S`` or ``E``, such as ``"HSE"`` or ``"H x H x E"``.
        Either every letter has a size, as in ``"H32 S16"``, or the components share a vector equally.
    :param curvature: the initial magnitude of each curvature. A curvature keeps its sign.
    :param learn_curvature: whether the curvatures are trained.
    :param learn_weights: whether the weights are trained. They sum to 1 and start equal.
    :param geometry_rate: how fast both learn, relative to the embeddings. At 1 the weights collapse onto one
        component. The rate scales the parameters, so it holds under any loop with Adam, Adagrad or their kin.
    """

    def __init__(
        self,
        signature: str = "HSE",
        curvature: float = 1.0,
        learn_curvature: bool = True,
        learn_weights: bool = True,
        geometry_rate: float = 0.03,
    ) -> None:
        super().__init__()
        text = re.sub(r"[\sX×,]", "", signature.upper())
        if not re.fullmatch(r"[HSE]+|([HSE][1-9]\d*)+", text):
            raise InputError(f"signature {signature!r} is not valid: use H, S and E, as in 'HSE' or 'H32 S16 E16'")
        low, high = CURVATURE_RANGE
        if not low <= curvature <= high:
            raise InputError(f"curvature must lie in [{low:g}, {high:g}], not {curvature}; H or S gives its sign")
        self.signature = text
        self.signs = tuple(SIGNS[letter] for letter in re.findall("[HSE]", text))
        self.sizes = tuple(map(int, re.findall(r"\d+", text)))
        self.initial_curvature = curvature
        self.geometry_rate = geometry_rate
        self.curvature_logits = self._logits(learn_curvature and any(self.signs))
        self.weight_logits = self._logits(learn_weights and len(self.signs) > 1)

    def _logits(self, learned: bool) -> Tensor:
        zeros = torch.zeros(len(self.signs))
        return nn.Parameter(zeros) if learned else nn.Buffer(zeros)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.curvature_logits)
        nn.init.zeros_(self.weight_logits)

    def extra_repr(self) -> str:
        return f"{self.signature}, curvature={self.initial_curvature}, geometry_rate={self.geometry_rate}"

    def total_dimension(self, component_dimension: int) -> int:
        """The length of a vector whose components have this size, unless the signature gives theirs."""
        return sum(self.sizes) or component_dimension * len(self.signs)

    def split(self, x: Tensor) -> tuple[Tensor, ...]:
        """The components of vectors ``(..., d)``."""
        if not self.sizes:
            size, extra = divmod(x.shape[-1], len(self.signs))
            return x.split([size + (index < extra) for index in range(len(self.signs))], dim=-1)
        if sum(self.sizes) != x.shape[-1]:
            raise InputError(f"signature {self.signature} needs vectors of size {sum(self.sizes)}, not {x.shape[-1]}")
        return x.split(list(self.sizes), dim=-1)

    def magnitudes(self) -> Tensor:
        """|K| of each component, shape ``(c,)``. That of a flat one means nothing."""
        return bounded_exp(self.geometry_rate * self.curvature_logits + math.log(self.initial_curvature))

    def components(self) -> list[Space]:
        """Each component with its present curvature."""
        parts = zip(self.signs, self.magnitudes(), strict=True)
        return [Space(sign, size) if sign else Space(0) for sign, size in parts]

    def weights(self) -> Tensor:
        """The weights of the components, shape ``(c,)``."""
        return (self.geometry_rate * self.weight_logits).softmax(dim=0)

    @torch.no_grad()
    def describe(self, dimension: int) -> list[dict[str, str | int | float]]:
        """The ``kind``, ``dimension``, signed ``curvature`` and ``weight`` of each component of such vectors."""
        parts = zip(self.components(), self.split(torch.empty(dimension)), self.weights().tolist(), strict=True)
        return [
            {"kind": KINDS[space.sign], "dimension": len(part), "curvature": float(space.curvature), "weight": weight}
            for space, part, weight in parts
        ]
