"""The state of an unfinished run as one safetensors file. Plain values lie in it as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from pykeen_mixed.errors import InputError
from pykeen_mixed.runs.folder import CHECKPOINT, UNFINISHED, replacing
from pykeen_mixed.team import team

_OUTLINE = "outline"


def save_tensors(tensors: Mapping[str, Tensor], path: Path, like: Path) -> None:
    """Write a safetensors file with the permissions of another file. Its own would let only the owner read."""
    try:
        safetensors.torch.save_file({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, path)
    except SafetensorError as error:
        raise OSError(f"could not write to {path.parent}: {error}") from error
    path.chmod(like.stat().st_mode & 0o666)


def write_checkpoint(folder: Path, state: Mapping[str, Any]) -> None:
    """Replace the checkpoint of a claimed folder, atomically, by nested mappings, lists, plain values and tensors."""
    tensors: dict[str, Tensor] = {}

    def outline(x: Any) -> Any:
        if isinstance(x, Tensor):
            tensors[name := str(len(tensors))] = x
            return {"tensor": name, "shape": x.shape, "dtype": str(x.dtype).removeprefix("torch.")}
        if isinstance(x, Mapping):  # as pairs, since an optimiser's keys are numbers
            return {"items": [[key, outline(value)] for key, value in x.items()]}
        return [outline(item) for item in x] if isinstance(x, list | tuple) else x

    text = json.dumps(outline(state)).encode()
    tensors[_OUTLINE] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
    with replacing(folder / CHECKPOINT) as draft:
        save_tensors(tensors, draft, like=folder / UNFINISHED)


def _load(folder: Path | None) -> tuple[dict[str, Tensor], str]:
    tensors, text = {}, ""
    if folder is not None and (folder / CHECKPOINT).exists():
        try:
            tensors = safetensors.torch.load_file(folder / CHECKPOINT)
            json.loads(text := tensors[_OUTLINE].numpy().tobytes().decode())
        except (SafetensorError, KeyError, ValueError):
            raise InputError(f"{folder / CHECKPOINT} is damaged; copy it again, or delete it to start afresh") from None
    return tensors, text


def read_checkpoint(folder: Path | None) -> dict[str, Any] | None:
    """The state in a folder, if it has one. Only the first process of a team has the folder, and sends it to all."""
    (tensors, text), crew = _load(folder), team()

    def filled(x: dict[str, Any]) -> Any:
        if "items" in x:
            return dict(x["items"])
        tensor = tensors[x["tensor"]] if crew.leads else torch.empty(x["shape"], dtype=getattr(torch, x["dtype"]))
        crew.spread((0, tensor := tensor.to(crew.device)))
        return tensor.cpu()

    return json.loads(crew.first_of(text) or "null", object_hook=filled)
