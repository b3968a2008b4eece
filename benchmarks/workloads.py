"""The pieces of work that the suite times, and the ways to run each."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from unittest import mock

import torch
from pykeen.evaluation import evaluator_resolver
from pykeen.models import Model, model_resolver
from pykeen.training import training_loop_resolver
from pykeen.training.callbacks import TrainingCallback

import pykeen_mixed.plugin  # noqa: F401
from benchmarks.graphs import SIZES, generate
from benchmarks.timing import Enough, StepClock, now, spread
from pykeen_mixed import load_graph
from pykeen_mixed.graph.datasets import to_dataset
from pykeen_mixed.models.scorer import scorer_of

logging.getLogger("pykeen").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Work:
    """An epoch, or a ranking of the test split. Every side gets the same model, batch, loss and optimiser."""

    model: str
    options: dict[str, Any] = field(default_factory=dict)
    negatives: int | None = 500
    """``None`` trains each distinct query against all entities."""
    batch: int = 500
    optimizer: str = "adagrad"
    ranking: bool = False
    stock_model: str | None = None
    """What stock PyKEEN runs in place of a model that it lacks, at 200 dimensions."""
    sides: tuple[str, ...] = ("ours", "plain", "stock")


_D = {"embedding_dim": 200}
_TUCKER = Work("TuckER", {**_D, "relation_dim": 30}, None, 128, "adam")
_PAIR = ("ours", "stock")
WORKS = {
    "mure": Work("MuRE", _D),
    "tucker": _TUCKER,
    "rank-mure": Work("MuRE", _D, ranking=True),
    "murmp": Work("MuRMP-autoKT", _D, stock_model="MuRE"),
    "m2gnn": Work("M2GNN", _D, stock_model="CompGCN"),
    "complex": Work("ComplEx", _D, sides=(*_PAIR, "plain", "dicee", "torchkge")),
    "complex-all": Work("ComplEx", {**_D, "regularizer": None}, None, sides=("ours", "plain", "dicee")),
    "distmult": Work("DistMult", _D, sides=_PAIR),
    "rescal": Work("RESCAL", {"embedding_dim": 50}, sides=_PAIR),
    "rotate": Work("RotatE", _D, sides=_PAIR),
    "transe": Work("TransE", {**_D, "scoring_fct_norm": 2}, sides=_PAIR),
    "tucker-1024": replace(_TUCKER, batch=1024, sides=("ours",)),
    "m2gnn-500": Work("M2GNN", {"embedding_dim": 500}, 250, sides=("ours",)),
}


def dataset_of(data: str) -> Any:
    """A folder, a PyKEEN data set, or ``generated-yago3-10``; with inverse triples."""
    size = data.removeprefix("generated-")
    return to_dataset(generate(*SIZES[size]) if size != data else load_graph(data), True)


def build(name: str, options: dict[str, Any], dataset: Any, device: str) -> Model:
    """A fresh model under binary cross-entropy."""
    return model_resolver.make(name, options, triples_factory=dataset.training, loss="bcewithlogits", random_seed=0).to(
        device
    )


class _Tick(TrainingCallback):
    def __init__(self, clock: StepClock) -> None:
        super().__init__()
        self.clock = clock

    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        self.clock.tick()


def make_loop(model: Model, dataset: Any, work: Work, fused: bool, **options: Any) -> Any:
    """Our loop or PyKEEN's, for this work."""
    if work.negatives:
        options["negative_sampler_kwargs"] = {"num_negs_per_pos": work.negatives}
    elif fused:
        options["candidates"] = "all"
    return training_loop_resolver.make(
        "fused" if fused else "slcwa" if work.negatives else "lcwa",
        options,
        model=model,
        triples_factory=dataset.training,
        optimizer=work.optimizer,
        optimizer_kwargs={"lr": 0.1 if work.optimizer == "adagrad" else 0.003},
        automatic_memory_optimization=False,
    )


def time_epoch(loop: Any, dataset: Any, work: Work, seconds: float) -> dict[str, float]:
    """Seconds per epoch, from about ``seconds`` of steps."""
    steps = len(
        loop._create_training_data_loader(dataset.training, batch_size=work.batch, sampler=None, drop_last=False)
    )
    clock = StepClock(str(loop.device), seconds)
    with contextlib.suppress(Enough):
        loop.train(dataset.training, num_epochs=10**6, batch_size=work.batch, use_tqdm=False, callbacks=_Tick(clock))
    return clock.epoch(steps)


def time_ranking(model: Model, dataset: Any, side: str, seconds: float) -> dict[str, float]:
    """Seconds to rank the test split. A side too slow for ``seconds`` is timed on a part, less its fixed cost."""
    test, device = dataset.testing.mapped_triples, str(model.device)
    known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    evaluator = evaluator_resolver.make("rankbased" if side == "stock" else "fused")

    def rank(count: int) -> float:
        start = now(device)
        evaluator.evaluate(model, test[:count], additional_filter_triples=known, use_tqdm=False)
        return now(device) - start

    rank(1)
    fixed = rank(1)
    count = min(len(test), max(64, int(seconds / 3 / max(1e-6, (rank(65) - fixed) / 64))))
    count = len(test) if side != "stock" else count
    times = [fixed + (rank(count) - fixed) * len(test) / count for _ in range(3)]
    return {**spread(times), "timed": 3 * count / len(test)}


@contextlib.contextmanager
def plain_pytorch(model: Model) -> Iterator[None]:
    """Our mathematics as plain eager PyTorch runs it: torch's own products, dense gradients, whole rows of scores."""
    scorer = scorer_of(model)

    def score_t(hr_batch: torch.Tensor, **_: Any) -> torch.Tensor:
        return scorer.rank_side("tail", *hr_batch.unbind(dim=1))

    with (
        mock.patch("pykeen_mixed.adapters.onednn.WORTH_FROM", 2**63),
        mock.patch("pykeen_mixed.training.updates.SPARSE_FROM", float("inf")),
        mock.patch("pykeen_mixed.ranking.ranker.scorer_of", lambda _: None),
        mock.patch.object(model, "score_t", score_t),
        mock.patch("pykeen_mixed.ranking.ranker._SCORES", 32 * model.num_parameters),
    ):
        yield


def measure(work: Work, side: str, data: str, device: str, seconds: float) -> dict[str, float]:
    """Time one of ``ours``, ``plain`` and ``stock``."""
    dataset = dataset_of(data)
    replaced = side == "stock" and work.stock_model
    model = build(work.stock_model if replaced else work.model, _D if replaced else work.options, dataset, device)
    with plain_pytorch(model) if side == "plain" else contextlib.nullcontext():
        if work.ranking:
            return time_ranking(model, dataset, side, seconds)
        options = {} if side == "stock" else {"compile": side == "ours", "cuda_graph": side == "ours"}
        return time_epoch(make_loop(model, dataset, work, side != "stock", **options), dataset, work, seconds)
