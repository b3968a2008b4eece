"""A model's vectors with their labels, for other programs."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pykeen.models import ERModel
from torch import Tensor

from pykeen_mixed.errors import InputError
from pykeen_mixed.models import AttH, MixedSum, MuRMP, RefH, RotH, ScoreModel
from pykeen_mixed.models.isometries import IsometryModel
from pykeen_mixed.prediction.spaces import COORDINATES, components_of, terms_of
from pykeen_mixed.prediction.tables import write_table
from pykeen_mixed.scoring.base import as_real
from pykeen_mixed.store.folder import free_folder
from pykeen_mixed.store.runs import Run

FORMATS = ("npz", "parquet", "tsv", "csv")
_ISOMETRIES = {
    RotH: ("rotation", "second_translation"),
    RefH: ("reflection",),
    AttH: ("rotation", "reflection", "context"),
}


def _array(x: Tensor) -> np.ndarray:
    x = as_real(x).detach().cpu()
    return (x.flatten(1) if x.ndim > 1 else x).numpy()


def _relation_blocks(term: ERModel, names: list[str]) -> dict[str, Tensor]:
    tables = [table(indices=None) for table in term.relation_representations]
    if isinstance(term, MuRMP):
        return {
            f"{name}_{role}": part
            for role, table in zip(("stretch", "translation"), tables, strict=True)
            for name, part in zip(names, term.interaction.space.split(table), strict=True)
        }
    if isinstance(term, RotH | RefH | AttH):
        roles = ("translation", "curvature", *next(x for cls, x in _ISOMETRIES.items() if isinstance(term, cls)))
        return {**dict(zip(roles, tables, strict=True)), "curvature": term.relation_curvatures}
    return {names[0] + f"_table{i + 1}" * bool(i): table for i, table in enumerate(tables)}


@torch.inference_mode()
def vectors_of(run: Run, coordinates: str | None) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Named arrays with a row for each entity, those with a row for each relation id, and what they mean."""
    if coordinates not in (None, *COORDINATES):
        raise InputError(f"coordinates must be one of {', '.join(COORDINATES)}, not {coordinates!r}")
    model = run.model.eval()
    if isinstance(model, IsometryModel) and coordinates not in (None, "tangent"):
        raise InputError(f"{type(model).__name__} has a curvature for each relation, so only tangent coordinates")
    entities: dict[str, Tensor] = {}
    relations: dict[str, Tensor] = {}
    described = []
    for term in terms_of(model):
        parts = components_of(term)
        names = [part.name.replace(" ", "") for part in parts]
        for name, part in zip(names, parts, strict=True):
            chosen = (coordinates or part.native) if part.curvature else part.native
            entities[name] = part.coordinates(chosen)
            described.append({"name": name, "coordinates": chosen})
        for number, table in enumerate(term.entity_representations[1:], 2):
            entities["bias" if isinstance(term, ScoreModel) else f"{names[0]}_table{number}"] = table(indices=None)
        relations |= _relation_blocks(term, names)
    geometry = model.geometry() if isinstance(model, ScoreModel) else []
    flat = {"kind": "flat", "dimension": next(iter(entities.values())).shape[1], "curvature": 0.0, "weight": 1.0}
    if isinstance(model, ScoreModel) and model.self_loops is not None:
        relations["self_loop"] = model.self_loops() * (model.curved_weight if isinstance(model, MixedSum) else 1)
    if isinstance(model, ScoreModel) and (vacancies := model.scorer.vacancies) is not None:
        relations["vacancy"] = vacancies.bias.view(model.num_relations, -1).squeeze(1)
    meaning = {
        "model": type(model).__name__,
        "options": run.blueprint["options"],
        "components": [{**x, **y} for x, y in zip(described, geometry or [flat], strict=True)],
    }
    if isinstance(model, MixedSum):
        meaning["curved_weight"] = model.curved_weight
    return {k: _array(x) for k, x in entities.items()}, {k: _array(x) for k, x in relations.items()}, meaning


def _frames(blocks: dict[str, np.ndarray]) -> Iterator[pd.DataFrame]:
    for start in range(0, len(blocks["label"]), 8192):
        parts = [
            pd.DataFrame(x[start : start + 8192]).set_axis(
                [name] if x.ndim == 1 else [f"{name}_{i}" for i in range(x.shape[1])], axis=1
            )
            for name, x in blocks.items()
        ]
        yield pd.concat(parts, axis=1)


def export(run: Run, directory: str | os.PathLike, format: str, coordinates: str | None) -> Path:
    """Write the tables ``entities`` and ``relations``, ``geometry.json``, and the score's own weights if it has any."""
    if format not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    folder = free_folder(directory)
    entities, relations, meaning = vectors_of(run, coordinates)
    copies = 2 if run.model.use_inverse_triples else 1
    labels = np.repeat(run.graph.relations, copies)
    tables = {
        "entities": {"label": run.graph.entities, **entities},
        "relations": {"label": labels, "inverse": np.arange(len(labels)) % copies == 1, **relations},
    }
    first = terms_of(run.model)[0]
    own = {} if isinstance(first, ScoreModel) else first.interaction.state_dict()
    folder.mkdir(parents=True, exist_ok=True)
    for name, blocks in tables.items():
        if format == "npz":
            np.savez(folder / f"{name}.npz", **{**blocks, "label": blocks["label"].astype(str)})
        else:
            write_table(_frames(blocks), folder / f"{name}.{format}")
    if own:
        np.savez(folder / "interaction.npz", **{name: x.cpu().numpy() for name, x in own.items()})
    (folder / "geometry.json").write_text(json.dumps(meaning, indent=2) + "\n", encoding="utf-8")
    return folder
