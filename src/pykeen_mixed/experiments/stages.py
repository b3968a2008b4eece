"""What a model trains first and what second."""

from dataclasses import dataclass, field
from typing import Any

from pykeen.models import Model

from pykeen_mixed.errors import InputError
from pykeen_mixed.models import M2GNN, MixedSum
from pykeen_mixed.presets.settings import Settings

SECOND_STAGES = ("apart", "poster", "together", "control")


@dataclass
class Stage:
    """One run of a training loop on a part of the model, and what came of it."""

    name: str
    model: Model
    """Shares its parameters with the whole model."""
    continues: bool = False
    """Whether the part is trained already, so that its present validation MRR is the one to beat."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """For each epoch: ``epoch``, ``loss``, ``seconds``, ``curvatures``, ``weights`` and any ``validation_mrr``."""
    best_epoch: int | None = None
    validation_mrr: float | None = None
    mrr_before: float | None = None
    settings: Settings = field(default_factory=dict)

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


def stages_of(model: Model, second_stage: str, pretrained: bool) -> list[Stage]:
    """The embeddings before the updater, and the base of a sum before its curved term."""
    if second_stage not in SECOND_STAGES:
        raise InputError(f"second_stage must be one of {', '.join(SECOND_STAGES)}, not {second_stage!r}")
    if isinstance(model, M2GNN) and second_stage != "together":
        updated = model.without_updater() if second_stage == "control" else model
        return [Stage("embeddings", model.without_updater()), Stage("updater", updated, continues=True)]
    if second_stage == "control":
        raise InputError("second_stage='control' trains a model's second stage without its updater; this has none")
    if isinstance(model, MixedSum) and second_stage != "together":
        second = Stage("curved", model.curved if second_stage == "apart" else model)
        return [second] if pretrained else [Stage("base", model.base), second]
    return [Stage("model", model)]


def updater_epochs(model: M2GNN, first: Stage, batch_size: int) -> int:
    """The most epochs with the updater that cost no more than the first stage did. It counts work, not seconds."""
    updater, loop = model.updater, first.settings["training_loop_kwargs"]
    negatives = first.settings.get("negative_sampler_kwargs", {}).get("num_negs_per_pos", 500)
    candidates = model.num_entities if loop["candidates"] == "all" else negatives
    near = min(model.num_entities, 2 * batch_size + candidates)
    degree = updater.edges.starts.diff().clamp_max(updater.max_neighbours or model.num_entities).float().mean().item()
    far = min(model.num_entities, near * (1 + degree))
    # In units of one score, fitted to step times on a CPU: a layer costs about 40 for an edge and 150 for an entity.
    encoding = 40 * degree * (far + 4 * near) + 150 * (min(model.num_entities, far * (1 + degree)) + 4 * far)
    is_short = len(updater.edges.keys) <= 100 * batch_size  # one such epoch is always affordable
    return max(int(is_short), int(len(first.history) / (1.5 + encoding / (batch_size * candidates))))
