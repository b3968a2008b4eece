"""Writing a run to a folder and reading it back."""

import dataclasses
import importlib.metadata
import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from pykeen.datasets.base import EagerDataset
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from safetensors import SafetensorError

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.datasets import from_dataset, to_dataset
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.readers.reading import as_path
from pykeen_mixed.graph.splitting import SPLITS
from pykeen_mixed.runs.blueprint import blueprint_of, build, weights_of
from pykeen_mixed.runs.folder import (
    LABELS,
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


@dataclass(eq=False, repr=False)
class Run:
    """A trained model with its graph and the record of its training."""

    model: Model
    graph: Graph
    """Its training split is exactly what the model trained on."""
    blueprint: dict[str, Any]
    """The model's ``class`` and ``options``."""
    summary: dict[str, Any] = field(default_factory=dict)
    """What ``pykeen-mixed train --json`` prints. The metrics are absent if the run ended before it was evaluated."""
    history: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """For each stage, a row for each epoch."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each stage, the pipeline's arguments, with names in place of objects."""
    calibration: dict[str, Any] | None = None

    def __repr__(self) -> str:
        sizes = f"{len(self.graph.entities):,} entities, {len(self.graph.relations):,} relations"
        return f"<{type(self).__name__} of {type(self.model).__name__}: {sizes}>"

    @cached_property
    def training(self) -> CoreTriplesFactory:
        """The training triples as PyKEEN's factory."""
        return to_dataset(self.graph, self.model.use_inverse_triples).training

    @classmethod
    def of(cls, result: Any) -> Self:
        """The run of a pipeline result, ours or PyKEEN's. Of PyKEEN's, only the training triples are known."""
        if not isinstance(getattr(result, "model", None), Model) or not hasattr(result, "configuration"):
            raise InputError(f"expected the result of a pipeline, not a {type(result).__name__}")
        blueprint = blueprint_of(result.model, result.training, result.configuration)
        if getattr(result, "graph", None) is not None:
            history = {stage.name: stage.history for stage in result.stages}
            settings = {stage.name: stage.settings for stage in result.stages}
            return cls(result.model, result.graph, blueprint, result.summary, history, settings, result.calibration)
        graph = from_dataset(EagerDataset(result.training, result.training))
        summary = {
            **metrics_of(result.metric_results),
            "model": type(result.model).__name__,
            "parameters": result.model.num_parameters,
            "seed": result.random_seed,
            "train_seconds": result.train_seconds,
        }
        history = {"model": [{"epoch": epoch, "loss": loss} for epoch, loss in enumerate(result.losses, 1)]}
        graph = dataclasses.replace(graph, test=graph.valid)
        return cls(result.model, graph, blueprint, summary, history, {"model": dict(result.configuration)})

    def write(self, folder: Path, **entries: Any) -> None:
        """Fill and complete a claimed folder, with any further ``entries`` in its manifest."""
        graph = self.graph
        weights = {name: x.cpu().contiguous() for name, x in weights_of(self.model).items()}
        splits = {split: np.ascontiguousarray(getattr(graph, split)) for split in SPLITS}
        try:
            safetensors.torch.save_file(weights, folder / WEIGHTS)
            safetensors.numpy.save_file(splits, folder / TRIPLES)
        except SafetensorError as error:
            raise OSError(f"could not write to {folder}: {error}") from error
        labels = {"entities": graph.entities.tolist(), "relations": graph.relations.tolist()}
        (folder / LABELS).write_text(json.dumps(labels, ensure_ascii=False, indent=0), encoding="utf-8")
        for name in (WEIGHTS, TRIPLES):  # safetensors writes through a temporary file that only its owner may read
            (folder / name).chmod((folder / LABELS).stat().st_mode)
        manifest = {
            "versions": {name: importlib.metadata.version(name) for name in ("pykeen-mixed", "pykeen", "torch")},
            "model": self.blueprint,
            "inverse_triples": self.model.use_inverse_triples,
            **{name: getattr(self, name) for name in ("summary", "calibration", "settings", "history")},
            "notes": graph.notes,
            **entries,
        }
        complete(folder, readable(manifest))

    @classmethod
    def read(cls, directory: str | os.PathLike, device: Any = None) -> Self:
        """Build the run in a folder again."""
        manifest, folder, device = read_manifest(directory), as_path(directory), device_of(device)
        try:
            graph = read_graph(folder)
            training = to_dataset(graph, manifest["inverse_triples"]).training
            model = build(manifest["model"], training, safetensors.torch.load_file(verified(folder, manifest, WEIGHTS)))
            record = {name: manifest[name] for name in ("summary", "history", "settings", "calibration")}
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, SafetensorError) as error:
            raise damaged(folder, f"its files do not describe a model ({type(error).__name__}: {error})") from error
        run = cls(model.to(device), graph, manifest["model"], **record)
        run.training = training
        return run


def save(result: Any, directory: str | os.PathLike) -> Path:
    """Save a pipeline result, ours or PyKEEN's, or a loaded run, to a new or empty folder, and return the folder."""
    run = result if isinstance(result, Run) else Run.of(result)
    with claimed(directory) as folder:
        run.write(folder)
    return folder
