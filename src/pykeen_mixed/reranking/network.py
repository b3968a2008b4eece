"""The small networks that weigh the evidence, and how they learn."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

MEMBERS, _HIDDEN = 4, 64
_ABSENT = -1e4
"""The logit of an empty place in a list."""
_RATE, _DECAY, _EPOCHS = 5e-3, 0.1, 8


class Examples(NamedTuple):
    """Listed queries with their held-out answers."""

    inputs: Tensor
    """``(m, k, f)``."""
    queries: Tensor
    is_listed: Tensor
    is_answer: Tensor
    outside: Tensor
    """How many of each query's answers its list lacks."""


def folds(queries: Tensor) -> Tensor:
    """The member that does not learn from each query."""
    return (queries[:, 0] * 40_503 + queries[:, 1] * 7_919) % 65_521 % MEMBERS


class Committee(nn.Module):
    """Networks that each leave one fold of the validation queries out, and so can be judged on it.

    Each has two hidden layers and a vector for the kind of query. It adds to the model's two scores, and starts at 0.
    """

    def __init__(self, features: int, num_kinds: int, generator: torch.Generator) -> None:
        super().__init__()

        def drawn(rows: int, inputs: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(MEMBERS, rows, _HIDDEN, generator=generator) - 1) / inputs**0.5)

        self.first, self.first_bias = drawn(features, features), drawn(1, features)
        self.second, self.second_bias = drawn(_HIDDEN, _HIDDEN), drawn(1, _HIDDEN)
        self.kinds = nn.Parameter(torch.zeros(MEMBERS, num_kinds, _HIDDEN))
        self.last, self.outside = (nn.Parameter(torch.zeros(MEMBERS, _HIDDEN, 1)) for _ in range(2))
        self.scores, self.constant = (
            nn.Parameter(torch.full((MEMBERS, 2, 1), 0.5)),
            nn.Parameter(torch.zeros(MEMBERS, 1)),
        )
        self.mean, self.spread = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.ones(features))

    @classmethod
    def with_weights(cls, weights: Mapping[str, Tensor]) -> Self:
        """The committee of a state dictionary."""
        committee = cls(len(weights["mean"]), weights["kinds"].shape[1], torch.Generator())
        committee.load_state_dict(weights)
        return committee.requires_grad_(False)

    def standardised(self, inputs: Tensor) -> Tensor:
        """Inputs as the members read them."""
        return (inputs - self.mean).div_(self.spread)

    def _each(self, x: Tensor, kinds: Tensor, is_listed: Tensor) -> tuple[Tensor, Tensor]:
        """For each member's own queries ``(members, b)``: the candidates' logits, and the log-odds of all others."""
        shape, x = x.shape[:3], x.flatten(1, 2)
        shifts = self.kinds.gather(1, kinds.unsqueeze(2).expand(-1, -1, _HIDDEN)) + self.first_bias
        hidden = (torch.bmm(x, self.first).view(*shape, -1) + shifts.unsqueeze(2)).relu_()
        hidden = torch.baddbmm(self.second_bias, hidden.flatten(1, 2), self.second).relu_()
        logits = (x[..., :2] @ self.scores + hidden @ self.last).view(shape).masked_fill(~is_listed, _ABSENT)
        # Detached, so that learning how often the list fails cannot disturb its order.
        pooled = logits.detach().softmax(dim=2).unsqueeze(2) @ hidden.detach().view(*shape, -1)
        return logits, (pooled.squeeze(2) @ self.outside).squeeze(2) + 4 * self.constant - 1

    def forward(self, x: Tensor, queries: Tensor, is_listed: Tensor, is_cautious: bool = False) -> Tensor:
        """Logits ``(b, k + 1)`` for standardised inputs: of the candidates, and last of all other entities together.

        They are the members' mean or, if cautious, those of the query's own fold.
        """
        parts = zip(*(own.split(32) for own in (x, queries[:, 1], is_listed)), strict=True)
        found = [self._each(*(own.expand(MEMBERS, *own.shape) for own in part)) for part in parts]
        logits, odds = (torch.cat(own, dim=1) for own in zip(*found, strict=True))
        logits = torch.cat([logits, (logits.logsumexp(dim=2) + odds).unsqueeze(2)], dim=2)
        return logits[folds(queries), torch.arange(len(x))] if is_cautious else logits.mean(dim=0)

    @torch.enable_grad()
    def learn(self, examples: Examples, generator: torch.Generator, steps: int) -> None:
        """Each answer takes a softmax against the list's candidates that are no answer, for about so many steps."""
        own = [(folds(examples.queries) != member).nonzero()[:, 0] for member in range(MEMBERS)]
        own = [x if len(x) else torch.arange(len(examples.queries)) for x in own]
        most = max(map(len, own))
        size = min(48, max(8, most // 128))
        batches = math.ceil(most / size)
        epochs = max(2, min(_EPOCHS, steps // batches))
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=epochs * batches)
        for _ in range(epochs):
            orders = [x[torch.randperm(most, generator=generator) % len(x)] for x in own]
            for batch in torch.stack(orders).split(size, dim=1):
                x, queries, is_listed, is_answer, outside = (x[batch] for x in examples)
                logits, odds = self._each(x.float(), queries[..., 1], is_listed)
                rivals, inside = logits.masked_fill(is_answer, _ABSENT).logsumexp(dim=2, keepdim=True), is_answer.sum(2)
                order = (softplus(rivals - logits) * is_answer).sum(dim=(1, 2)) / inside.sum(dim=1).clamp_min(1)
                optimizer.zero_grad()
                (order + (softplus(odds) - odds * outside / (inside + outside)).mean(dim=1)).sum().backward()
                optimizer.step()
                schedule.step()
        self.requires_grad_(False)
