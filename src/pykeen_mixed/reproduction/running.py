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
from pykeen.constants import TARGET_TO_INDEX
from pykeen.models import Model
from pykeen.typing import LABEL_HEAD, LABEL_TAIL

from pykeen_mixed.data.answers import AnswerIndex
from pykeen_mixed.data.graph import Graph
from pykeen_mixed.errors import InputError
from pykeen_mixed.evaluation.ranks import filtered_ranks
from pykeen_mixed.experiments.run import pipeline
from pykeen_mixed.models import MixedSum, ScoreModel
from pykeen_mixed.presets.records import Experiment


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
    splits = [torch.as_tensor(x, device=model.device) for x in (graph.train, graph.valid, graph.test)]
    known = {side: AnswerIndex(torch.cat(splits), TARGET_TO_INDEX[side]) for side in (LABEL_HEAD, LABEL_TAIL)}
    return np.array([filtered_ranks(model, splits[2], *side).realistic.tolist() for side in known.items()])


def _hits_by_relation(model: Model, graph: Graph) -> dict[str, float]:
    hits, relations = _test_ranks(model, graph) <= 10, graph.test[:, 1]
    return {graph.relations[r]: hits[:, relations == r].mean() for r in np.unique(relations)}


def run(
    experiment: Experiment, seed: int, folder: Path, data: Path | None, device: str | None, by_relation: bool
) -> None:
    """Train, rank the test split, and write the record in one step."""
    start = time.process_time()
    source = source_of(experiment.dataset, data)
    options = {"random_seed": seed, "device": device, "use_tqdm": sys.stderr.isatty(), **experiment.overrides}
    result = pipeline(dataset=source, preset=experiment.preset, **options)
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
    if isinstance(model, ScoreModel) and model.vacancies is not None:
        model.vacancies.reset_parameters()
        record["mrr_without_vacancy_bias"] = (1 / _test_ranks(model, graph)).mean()
    if isinstance(model, MixedSum):
        model.curved_weight = 0.0
        record["mrr_of_base"] = (1 / _test_ranks(model, graph)).mean()
    path = experiment.path(folder, seed)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    partial.replace(path)
