"""Real processes that start quickly, as copies of one that has imported the package."""

import multiprocessing
import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed as dist

from pykeen_mixed.cli import main, train

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pykeen_mixed.pipelines.resuming", "torch._dynamo", "pytest"])
CLEAN = Path(__file__).parents[1] / "graph/inputs/clean.tsv"
TRAIN = ("train", CLEAN, "--dim", 4, "--epochs", 3, "--checkpoint-every", 0, "--json")
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def _run(folder, name, group, function, arguments):
    os.chdir(folder)
    for stream, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT), stream)
    torch.set_num_threads(1)
    if group:
        store, rank, size = group
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), GLOO_SOCKET_IFNAME=LOOPBACK, CUDA_VISIBLE_DEVICES="")
        dist.init_process_group("gloo", store.as_uri(), timedelta(seconds=120), size, rank)
    function(*arguments)


class Processes:
    def __init__(self, folder):
        self.folder, self.all = folder, []

    def start(self, function, *arguments, group=None):
        name = f"process-{len(self.all)}"
        self.all.append(_CONTEXT.Process(target=_run, args=(self.folder, name, group, function, arguments), name=name))
        self.all[-1].start()
        return self.all[-1]

    def finish(self, process):
        """The exit status, the output and the errors."""
        process.join(180)
        return process.exitcode, *((self.folder / f"{process.name}.{x}").read_text() for x in ("out", "err"))

    def run(self, function, *arguments):
        return self.finish(self.start(function, *arguments))

    def team(self, size, function, *arguments):
        store = self.folder / f"group-{len(self.all)}"
        members = [self.start(function, *arguments, group=(store, rank, size)) for rank in range(size)]
        return [self.finish(process) for process in members]


def command(*arguments):
    sys.argv = ["pykeen-mixed", *map(str, arguments)]
    main()


def signalled(number, epoch, *arguments):
    """Run a command, and send it a signal after an epoch of the first stage."""

    def after(stage):
        if len(stage.history) == epoch:
            os.kill(os.getpid(), number)

    train._print_epoch = after
    command(*arguments)


def weights(folder):
    return (Path(folder) / "weights.safetensors").read_bytes()


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())
