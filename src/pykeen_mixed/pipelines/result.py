"""What the pipeline returns."""

from dataclasses import dataclass, field
from typing import Any

from pykeen.models import Model
from pykeen.pipeline import PipelineResult

from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.recipes.layers import Settings
from pykeen_mixed.reranking.reranker import Reranking
from pykeen_mixed.runs.run import Final


@dataclass
class StageResult:
    """What came of one stage."""

    name: str
    model: Model
    """The part that it trained."""
    settings: Settings = field(default_factory=dict)
    """The pipeline's arguments for this stage."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """For each epoch: ``epoch``, ``loss``, ``seconds``, ``curvatures``, ``weights`` and any ``validation_mrr``."""
    best_epoch: int | None = None
    validation_mrr: float | None = None
    mrr_before: float | None = None

    def summary(self) -> dict[str, Any]:
        """The outcome in plain values."""
        return {
            "name": self.name,
            "epochs": len(self.history),
            "best_epoch": self.best_epoch,
            "seconds": self.history[-1]["seconds"] if self.history else 0.0,
            "validation_mrr": self.validation_mrr,
            "validation_mrr_before": self.mrr_before,
        }


@dataclass
class MixedResult(PipelineResult):
    """PyKEEN's result, with the graph and the stages. ``losses`` joins those of all stages."""

    graph: Graph | None = None
    stages: list[StageResult] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    """The metrics, geometry, extensions and stages in plain values, as ``pykeen-mixed train --json`` prints them."""
    calibration: dict[str, Any] | None = None
    reranked: Model | None = None
    """The model with the re-ranker, or the model itself where that was left out or did not help."""
    reranking: Reranking | None = None
    final: Final | None = None
