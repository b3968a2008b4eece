"""Writing a run to a folder and reading it back."""

import importlib.metadata
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from safetensors import SafetensorError

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import from_factories, to_dataset
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.readers.reading import as_path
from pykeen_mixed.graph.splitting import SPLITS
from pykeen_mixed.reranking.reranker import Reranking
from pykeen_mixed.runs.blueprint import blueprint_of, build, weights_of
from pykeen_mixed.runs.checkpoint import save_tensors
from pykeen_mixed.runs.folder import (
    FINAL_RERANKER,
    FINAL_WEIGHTS,
    LABELS,
    RERANKER,
    TRIPLES,
    WEIGHTS,
    claimed,
    complete,
    damaged,
    read_graph,
    read_manifest,
    verified,
)

METRICS = {"mrr": "mrr", "hits_at_1": "hits@1", "hits_at_3": "hits@3", "hits_at_10": "hits@10", "mean_rank": "mr"}


def device_of(name: Any) -> torch.device:
    """The device with this name, or a GPU if there is one. Unlike PyKEEN, it never falls back to the CPU."""
    try:
        default = "cuda" if torch.cuda.is_available() else "cpu"
        probe = torch.zeros(1, device={None: default, "gpu": "cuda"}.get(name, name))
        probe.item()  # the meta device holds no numbers
        return probe.device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(
            f"the device {name!r} is not available; use 'cpu', or 'cuda' on a machine with a GPU"
        ) from None


def metrics_of(results: Any) -> dict[str, float | None]:
    """The headline figures of PyKEEN's metric results, or ``None`` where nothing was ranked."""
    ranked = "both.realistic.hits_at_10" in results.to_flat_dict()
    return {name: results.get_metric(key) if ranked else None for name, key in METRICS.items()}


def readable(value: Any) -> Any:
    """Plain values, with the name of its class in place of any other object."""

    def name(x: Any) -> Any:
        return x.item() if isinstance(x, np.generic) else getattr(x, "__name__", type(x).__name__)

    return json.loads(json.dumps(value, default=name, skipkeys=True))


class Final(NamedTuple):
    """What answers questions where triples were held out of the user's data: it has learned those too."""

    model: Model
    reranking: Reranking | None


@dataclass(eq=False, repr=False)
class Run:
    """A trained model with its graph and the record of its training."""

    model: Model
    graph: Graph
    """Its training split is exactly what the model trained on."""
    describe: Callable[[], dict[str, Any]] = dict
    """Gives the :attr:`blueprint`, or raises for a model that cannot be saved."""
    summary: dict[str, Any] = field(default_factory=dict)
    """What ``pykeen-mixed train --json`` prints. The metrics are absent if the run ended before it was evaluated."""
    history: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """For each stage, a row for each epoch."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each stage, the pipeline's arguments, with names in place of objects."""
    calibration: dict[str, Any] | None = None
    reranking: Reranking | None = None
    final: Final | None = None

    def __repr__(self) -> str:
        sizes = f"{len(self.graph.entities):,} entities, {len(self.graph.relations):,} relations"
        return f"<{type(self).__name__} of {type(self.model).__name__}: {sizes}>"

    @cached_property
    def blueprint(self) -> dict[str, Any]:
        """The model's ``class`` and ``options``."""
        return self.describe()

    @cached_property
    def training(self) -> CoreTriplesFactory:
        """The training triples as PyKEEN's factory."""
        return to_dataset(self.graph, self.model.use_inverse_triples).training

    @classmethod
    def of(cls, result: Any) -> Self:
        """The run of a pipeline result, ours or PyKEEN's. Of PyKEEN's, only the training triples are known."""
        if not isinstance(getattr(result, "model", None), Model) or not hasattr(result, "configuration"):
            raise InputError(f"expected the result of a pipeline, not a {type(result).__name__}")
        describe = partial(blueprint_of, result.model, result.training, result.configuration)
        if stages := getattr(result, "stages", None):
            history, settings = {x.name: x.history for x in stages}, {x.name: x.settings for x in stages}
        else:
            history = {"model": [{"epoch": epoch, "loss": loss} for epoch, loss in enumerate(result.losses, 1)]}
            settings = {"model": dict(result.configuration)}
        summary = getattr(result, "summary", None) or {
            **(metrics := metrics_of(result.metric_results)),
            "vectors": metrics,
            "model": type(result.model).__name__,
            "parameters": result.model.num_parameters,
            "seed": result.random_seed,
            "train_seconds": result.train_seconds,
        }
        graph = getattr(result, "graph", None) or from_factories(result.training)
        later = (getattr(result, name, None) for name in ("calibration", "reranking", "final"))
        return cls(result.model, graph, describe, summary, history, settings, *later)

    def write(self, folder: Path, **entries: Any) -> None:
        """Fill and complete a claimed folder, with any further ``entries`` in its manifest."""
        graph, blueprint, final = self.graph, self.blueprint, self.final
        files = {
            TRIPLES: {split: torch.tensor(getattr(graph, split)) for split in SPLITS},
            WEIGHTS: weights_of(self.model),
            RERANKER: self.reranking and self.reranking.tensors(),
            FINAL_WEIGHTS: final and weights_of(final.model),
            FINAL_RERANKER: final and final.reranking and final.reranking.tensors(),
        }
        labels = {"entities": graph.entities.tolist(), "relations": graph.relations.tolist()}
        labels |= {name: x.tolist() for name in ("names", "kinds") if (x := getattr(graph, name)) is not None}
        (folder / LABELS).write_text(json.dumps(labels, ensure_ascii=False, indent=0), encoding="utf-8")
        for name, tensors in files.items():
            if isinstance(tensors, dict):
                save_tensors(tensors, folder / name, like=folder / LABELS)
        manifest = {
            "versions": {name: importlib.metadata.version(name) for name in ("pykeen-mixed", "pykeen", "torch")},
            "model": blueprint,
            "inverse_triples": self.model.use_inverse_triples,
            **{name: getattr(self, name) for name in ("summary", "calibration", "settings", "history")},
            "notes": graph.notes,
            "carved": graph.carved,
            "symmetric": graph.symmetric,
            **entries,
        }
        complete(folder, readable(manifest))

    @classmethod
    def read(cls, directory: str | os.PathLike, device: Any = None) -> Self:
        """Build the run in a folder again."""
        manifest, folder, device = read_manifest(directory), as_path(directory), device_of(device)

        def tensors(name: str) -> dict[str, torch.Tensor]:
            return safetensors.torch.load_file(verified(folder, manifest, name))

        def part(weights: str, reranker: str) -> Final:
            model = build(manifest["model"], training, tensors(weights)).to(device)
            return Final(model, Reranking.from_tensors(tensors(reranker)) if reranker in manifest["sha256"] else None)

        try:
            graph = read_graph(folder)
            training = to_dataset(graph, manifest["inverse_triples"]).training
            model, reranking = part(WEIGHTS, RERANKER)
            final = part(FINAL_WEIGHTS, FINAL_RERANKER) if FINAL_WEIGHTS in manifest["sha256"] else None
            record = {name: manifest[name] for name in ("summary", "history", "settings", "calibration")}
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, SafetensorError) as error:
            raise damaged(folder, f"its files do not describe a model ({type(error).__name__}: {error})") from error
        run = cls(model, graph, manifest["model"].copy, **record, reranking=reranking, final=final)
        run.training = training
        return run


def save(result: Any, directory: str | os.PathLike) -> Path:
    """Save a pipeline result, ours or PyKEEN's, or a loaded run, to a new or empty folder, and return the folder."""
    run = result if isinstance(result, Run) else Run.of(result)
    with claimed(directory) as folder:
        run.write(folder)
    return folder
