"""The weights of the best validated epoch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pykeen.stoppers import EarlyStopper, Stopper
from torch import Tensor, nn

from pykeen_mixed.models.scorer import forget_encodings


class BestWeights:
    """A copy of the model's state at the stopper's best epoch, kept in main memory."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.epoch: int | None = None
        self.state: dict[str, Tensor] = {}

    def update(self, stopper: Stopper, epoch: int) -> None:
        """Copy the weights if the stopper found them the best."""
        if stopper.best_epoch == epoch:
            self.epoch = epoch
            old = self.state  # written over, so that two copies never exist
            self.state = {
                name: old[name].copy_(x) if name in old else x.to("cpu", copy=True)
                for name, x in self.model.state_dict().items()
            }

    def write(self, options: Mapping[str, Any]) -> Path | None:
        """Put the copy where PyKEEN's checkpoint takes it from."""
        if not self.state:
            return None
        path = options["best_epoch_model_file_path"]
        torch.save({"epoch": self.epoch, "model_state_dict": self.state}, path)
        return path

    @contextmanager
    def watching(self, stopper: Stopper | None, options: Mapping[str, Any]) -> Iterator[None]:
        """Take over the copy of a resumed checkpoint, and put the best weights back however training ends."""
        own_file = stopper.best_model_path if isinstance(stopper, EarlyStopper) else None
        if options.get("last_best_epoch") is not None:
            path = options["best_epoch_model_file_path"]
            # PyKEEN has just unpickled its checkpoint and written this part again, in a protocol that needs pickle.
            self.epoch = options["last_best_epoch"]
            self.state = torch.load(path, "cpu", weights_only=False)["model_state_dict"]
        if own_file is not None and self.state:  # the stock stopper reads this file when it fires
            torch.save(self.state, own_file)
        try:
            yield
        finally:
            if self.state and stopper is not None:
                self.model.load_state_dict(self.state)
                forget_encodings(self.model)
                self.state = {}
            if own_file is not None and stopper.clean_up_checkpoint:  # type: ignore[union-attr]
                own_file.unlink(missing_ok=True)
            if options.get("last_best_epoch") is not None:
                options["best_epoch_model_file_path"].unlink(missing_ok=True)
