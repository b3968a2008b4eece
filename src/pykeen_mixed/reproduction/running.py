"""Runs an experiment and records its figures."""

import json
import platform
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pykeen.models import Model

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.graph import Graph
from pykeen_mixed.graph.leaks import pair_keys
from pykeen_mixed.pipelines.pipeline import pipeline
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.ranking.ranks import rank_split, reciprocal_ranks
from pykeen_mixed.ranking.uncertainty import margin
from pykeen_mixed.reproduction.records import Experiment
from pykeen_mixed.runs.run import Run, save


def hardware(device: torch.device) -> str:
    """The name of the GPU, or of the processor with the number of threads."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next((x.split(":")[1].strip() for x in lines if x.startswith("model name")), platform.processor())
    return f"{name}, {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"


def source_of(dataset: str, data: Path | None) -> str | Path:
    """The data set's folder within ``data``, or else its name in PyKEEN."""
    if data is not None and not data.is_dir():
        raise InputError(f"{data} is not a folder; give one with a subfolder for each data set, such as WN18RR")
    folders = [x for x in data.iterdir() if x.name.lower() == dataset.lower()] if data else []
    return folders[0] if folders else {"CoDEx-S": "CoDExSmall"}.get(dataset, dataset)


def _test_ranks(model: Model, graph: Graph) -> np.ndarray:
    """Of the heads and of the tails, ``(2, m)``."""
    facts = Facts(graph, model.device)
    return 1 / reciprocal_ranks(rank_split(Ranker(model), facts.tensor(graph.test), facts.known)).cpu().numpy()


def _hits_by_relation(model: Model, graph: Graph) -> dict[str, float]:
    hits, relations = _test_ranks(model, graph) < 10.25, graph.test[:, 1]
    return {graph.relations[r]: hits[:, relations == r].mean() for r in np.unique(relations)}


def run(
    experiment: Experiment, seed: int, folder: Path, data: Path | None, device: str | None, by_relation: bool
) -> None:
    """Train, rank the test split, and write the record in one step."""
    source, base = source_of(experiment.dataset, data), experiment.base
    options = {"random_seed": seed, "device": device, "use_tqdm": sys.stderr.isatty(), **experiment.overrides}
    if base is not None:
        if not (folder / base.key).exists():
            run(base, 0, folder, data, device, by_relation)
        options["pretrained"] = Run.read(folder / base.key, device)
    start = time.process_time()
    result = pipeline(dataset=source, preset=experiment.preset, rerank=experiment.reranks, **options)
    record: dict[str, Any] = {
        "dataset": experiment.dataset,
        "preset": experiment.preset,
        "overrides": experiment.overrides,
        **result.summary,
        "cpu_seconds": time.process_time() - start,
        "hardware": hardware(result.model.device),
        "versions": {name: metadata.version(name) for name in ("pykeen-mixed", "pykeen", "torch")},
    }
    model, graph = result.model, result.graph
    assert graph is not None
    if by_relation:
        record["hits_at_10_by_relation"] = _hits_by_relation(model, graph)
    if base is not None:
        before, after = (1 / _test_ranks(x, graph).ravel() for x in (options["pretrained"].model, model))
        groups = np.tile(pair_keys(graph.test, len(graph.entities)), 2)
        record |= {"mrr_of_base": before.mean(), "margin_of_gain": margin(after - before, groups)}
    if experiment.is_base and not seed and not (folder / experiment.key).exists():
        save(result, folder / experiment.key)
    path = experiment.path(folder, seed)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    partial.replace(path)
