"""The processes that ``torchrun`` starts for one job. Outside :func:`joined`, a process is a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from pykeen_mixed.errors import InputError, MixedError

_PATIENCE = timedelta(hours=1)
"""How long the others wait while the first process writes or calibrates. One that dies is noticed at once.
When this time is up, Gloo raises an error, while NCCL's watchdog aborts the process."""


class TeamError(MixedError):
    """Another process of the job has ended or does not answer."""


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TeamError(f"lost contact with another process of the job ({str(error)[:200]})") from error


@dataclass
class Team:
    """This process's place among all. Every process must call the same methods in the same order."""

    rank: int = 0
    size: int = 1
    device: torch.device | None = None
    """Where the tensors that are exchanged lie."""

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes and prints."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of ``count`` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, x: Tensor) -> Tensor:
        """Replace ``x`` by its sum over the processes."""
        if self.size > 1:
            with _talking():
                dist.all_reduce(x)
        return x

    def merge(self, x: Tensor) -> None:
        """Fill a tensor on the CPU, in which each process has set some entries and left the others zero."""
        for part in x.view(-1).view(torch.uint8).split(2**26) if self.size > 1 else ():
            part.copy_(self.add_up(part.to(self.device, copy=True)))

    def spread(self, *pieces: tuple[int, Tensor]) -> None:
        """Fill each contiguous tensor with what the process of the rank beside it holds there."""
        if self.size > 1:
            with _talking():
                for work in [dist.broadcast(x, rank, async_op=True) for rank, x in pieces if x.numel()]:
                    assert work is not None
                    work.wait()

    def first_of(self, text: str) -> str:
        """The text of the first process that passes one."""
        if self.size == 1:
            return text
        own, sizes = text.encode(), torch.zeros(self.size, dtype=torch.long, device=self.device)
        sizes[self.rank] = len(own)
        for rank, size in enumerate(self.add_up(sizes).tolist()):
            if size:
                buffer = torch.frombuffer(bytearray(own if rank == self.rank else size), dtype=torch.uint8)
                self.spread((rank, buffer := buffer.to(self.device)))
                return buffer.cpu().numpy().tobytes().decode()
        return ""

    @contextmanager
    def own_randomness(self, device: torch.device) -> Iterator[None]:
        """Let each process draw other numbers. Outside, all have one random state, so a checkpoint suits any team."""
        if self.size == 1:
            yield
            return
        seeds = torch.randint(2**31, (self.size,))
        with torch.random.fork_rng(devices=[device] * (device.type == "cuda")):
            torch.manual_seed(int(seeds[self.rank]))
            yield


_teams = [Team()]


def team() -> Team:
    """The team that trains and ranks now."""
    return _teams[-1]


@contextmanager
def joined(device: Any = None) -> Iterator[Team]:
    """Divide training and ranking among the processes that ``torchrun`` started, if it started several.

    Each takes the GPU of its local rank and talks over NCCL, or uses Gloo on a CPU. A process group that exists
    already is used as it is.
    """
    exists = dist.is_available() and dist.is_initialized()
    if not exists and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield team()
        return
    if str(device) not in ("None", "cpu", "cuda", "gpu"):
        raise InputError(f"each process of a job takes its own device; use 'cpu' or 'cuda', not {device!r}")
    place = torch.device("cpu")
    if str(device) != "cpu" and torch.cuda.is_available():
        if (local := int(os.environ.get("LOCAL_RANK", 0))) >= (gpus := torch.cuda.device_count()):
            raise InputError(f"there are more processes than GPUs; use --nproc-per-node {gpus}")
        torch.cuda.set_device(place := torch.device("cuda", local))
    if not exists:
        with _talking():
            dist.init_process_group("gloo" if place.type == "cpu" else "nccl", timeout=_PATIENCE)
    _teams.append(Team(dist.get_rank(), dist.get_world_size(), place))
    try:
        yield team()
    finally:
        _teams.pop()
    if not exists:  # not after an error, since NCCL would wait for the others
        dist.destroy_process_group()
