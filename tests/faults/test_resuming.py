import itertools
import json
import os
import resource
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from pykeen_mixed import load
from pykeen_mixed.pipelines import checkpoints
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.runs import folder
from pykeen_mixed.runs import run as runs
from pykeen_mixed.runs.folder import CHECKPOINT
from tests.faults.processes import CLEAN, TRAIN, command, names, signalled, weights


@pytest.fixture
def snapshots(monkeypatch, tmp_path):
    """A folder with a copy of each checkpoint that is written."""
    copies, write = [], checkpoints.write_checkpoint

    def copying(place, state):
        write(place, state)
        copies.append(tmp_path / f"snapshot-{len(copies)}")
        copies[-1].mkdir()
        shutil.copy(place / CHECKPOINT, copies[-1])

    monkeypatch.setattr(checkpoints, "write_checkpoint", copying)
    return copies


def outcome(directory):
    """All that a run saved, without its timings."""

    def untimed(entries):
        return {name: x for name, x in entries.items() if "seconds" not in name}

    return json.loads((Path(directory) / "run.json").read_text(), object_hook=untimed)


@pytest.mark.parametrize(
    "options",
    [
        ["--refit"],
        ["--model", "MixedSum", "--refit", "--epochs", 2],
        ["--model", "MIG-TF", "--epochs", 2],
        ["--model", "HolE", "--epochs", 2],
        ["--model", "RGCN", "--epochs", 2],
    ],
    ids=lambda options: options[:2][-1],
)
@pytest.mark.cpu
def test_each_checkpoint_leads_to_the_same_run_without_pickle(cli, snapshots, monkeypatch, options):
    monkeypatch.setattr("pykeen_mixed.pipelines.trainer.on_trial", lambda _, recipe, *__: recipe.lasting(2))
    for name in ("save", "load"):
        monkeypatch.setattr(torch, name, None)
    cli(*TRAIN, *options, "--out", "whole")
    epochs = sum(map(len, load("whole").history.values()))
    assert len(snapshots) == epochs + 1 + ("--refit" in options)
    for done, snapshot in enumerate(list(snapshots), 1):
        assert cli(*TRAIN, *options, "--out", snapshot, "--resume").err.count(": loss") <= max(0, epochs + 1 - done)
        assert outcome(snapshot) == outcome("whole")  # with the digest of the weights
        assert names(snapshot) == sorted([*folder.read_manifest("whole")["sha256"], folder.MANIFEST])


def test_a_stage_that_stopped_early_stays_stopped(cli, snapshots):
    options = ("--model", "MuRP", "--epochs", 19, "--learning-rate", 1e-12)
    assert json.loads(cli(*TRAIN, *options, "--out", "whole").out)["stages"][0]["epochs"] == 5
    for snapshot in snapshots[3:5]:
        cli(*TRAIN, *options, "--out", snapshot, "--resume")
        assert outcome(snapshot) == outcome("whole")


def test_an_updater_that_gets_no_epoch_resumes(cli, snapshots, monkeypatch):
    monkeypatch.setattr("pykeen_mixed.models.graph._UpdaterStage.step_cost", lambda *_: 1e30)
    cli(*TRAIN, "--refit", "--out", "whole")
    assert load("whole").history["updater"] == []
    for snapshot in snapshots[2:4]:
        cli(*TRAIN, "--refit", "--out", snapshot, "--resume")
        assert outcome(snapshot) == outcome("whole")


@pytest.mark.parametrize(
    ("name", "options", "last_loss"),
    [("recommended", [], 1.56458), ("preset", ["--preset", "tuned-roth-32-wn18rr"], 0.68386)],
)
def test_a_checkpoint_of_an_earlier_release_keeps_its_settings(cli, refusal, snapshots, name, options, last_loss):
    shutil.copytree(Path(__file__).parents[1] / "runs/fixtures/checkpoints-0.1.0" / name, "old")
    assert "embedding_dim = 4" in refusal(*TRAIN, *options, "--dim", 5, "--out", "old", "--resume")
    summary = cli(*TRAIN, *options, "--out", "old", "--resume").out
    first_stage = next(iter(load("old").history.values()))
    assert first_stage[-1]["loss"] == pytest.approx(last_loss, abs=1e-4)  # as that release ended
    assert cli(*TRAIN, *options, "--out", "old", "--resume").out == summary
    cli(*TRAIN, *options, "--out", snapshots[0], "--resume")
    assert outcome(snapshots[0]) == outcome("old")


def test_a_warm_start_resumes(cli, snapshots):
    cli(*TRAIN, "--out", "old")
    Path("grown.tsv").write_text(CLEAN.read_text() + "port\tships\t007\n")
    grow, first = ("train", "grown.tsv", *TRAIN[4:], "--warm-start", "old"), len(snapshots)
    cli(*grow, "--out", "whole")
    cli(*grow, "--out", snapshots[first], "--resume")
    assert outcome(snapshots[first]) == outcome("whole")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.cpu
def test_a_signal_leaves_a_run_that_resumes(cli, processes, number, status):
    code, out, err = processes.run(signalled, number, 2, *TRAIN)
    assert (code, out) == (status, "")
    assert number == signal.SIGKILL or err.endswith("repeat the command with --out run-1 --resume\n")
    assert "--resume" in cli(*TRAIN, "--out", "run-1", fails=True).err
    assert "unfinished" in cli("evaluate", "run-1", fails=True).err
    assert "after epoch 2 of the embeddings stage" in cli(*TRAIN, "--out", "run-1", "--resume").err
    cli(*TRAIN, "--out", "whole")
    assert weights("run-1") == weights("whole")


def killed_at_a_sync(number, *arguments):
    calls = itertools.count(1)
    folder._sync = lambda _: next(calls) == number and os.kill(os.getpid(), signal.SIGKILL)
    command(*arguments)


@pytest.mark.cpu
def test_a_kill_while_any_file_is_written(cli, processes):
    train = (*TRAIN, "--model", "MuRP", "--epochs", 1)
    cli(*train, "--out", "whole")
    # The two checkpoints, the weights, the manifest, and the manifest with the metrics.
    for number in (1, 2, 3, 7, 8):
        assert processes.run(killed_at_a_sync, number, *train, "--out", number)[0] == -9
        cli(*train, "--out", number, "--resume")
        assert outcome(str(number)) == outcome("whole")
        assert names(str(number)) == names("whole")


@pytest.mark.parametrize("finished", [False, True])
def test_other_data_or_settings_are_refused_by_name(cli, refusal, snapshots, finished):
    cli(*TRAIN, "--out", "whole")
    place = Path("whole") if finished else snapshots[0]
    before = {path: path.read_bytes() for path in place.iterdir()}
    Path("fewer.tsv").write_text("".join(CLEAN.read_text().splitlines(True)[:-1]))
    for change, message in [
        (["--seed", 1], "seed = 0, and this one has 1"),
        (["--dim", 6], "embedding_dim = 4, and this one has 6"),
        (["--epochs", 2], "num_epochs = 3, and this one has 2"),
        (["--learning-rate", 0.123], "this one has 0.123"),
        (["--model", "MuRP"], "model = M2GNN"),
        (["--refit"], "refit = False"),
    ]:
        assert message in refusal(*TRAIN, *change, "--out", place, "--resume")
    assert "digest" in refusal("train", "fewer.tsv", *TRAIN[2:], "--out", place, "--resume")
    assert before == {path: path.read_bytes() for path in place.iterdir()}


def test_resume_starts_a_new_run_and_reports_a_finished_one(cli, monkeypatch):
    first = cli(*TRAIN, "--out", "run", "--resume")
    monkeypatch.setattr(Trainer, "train", None)
    again = cli(*TRAIN, "--out", "run", "--resume")
    assert again.out == first.out
    assert "is finished" in again.err
    assert "--out" in cli(*TRAIN, "--resume", fails=True).err
    Path("mine").mkdir()
    Path("mine/labels.json").touch()
    assert "not empty" in cli(*TRAIN, "--out", "mine", "--resume", fails=True).err


def test_a_cut_checkpoint_is_named(cli, refusal, snapshots):
    cli(*TRAIN)
    os.truncate(snapshots[0] / CHECKPOINT, 9000)
    assert "damaged" in refusal(*TRAIN, "--out", snapshots[0], "--resume")


def test_two_runs_cannot_write_one_folder(processes, tmp_path):
    with folder.claimed(tmp_path / "run"):
        code, _, err = processes.run(command, *TRAIN, "--out", "run", "--resume")
        assert (code, "another run is writing" in err) == (1, True)
        assert (tmp_path / "run" / folder.UNFINISHED).exists()


def test_checkpoints_take_a_thirtieth_of_the_time(cli, monkeypatch):
    clock, written = SimpleNamespace(now=0), []

    def write(*_):
        written.append(clock.now)
        clock.now += 1

    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(checkpoints, "write_checkpoint", write)
    monkeypatch.setattr("pykeen_mixed.cli.train._print_epoch", lambda _: setattr(clock, "now", clock.now + 10))
    cli("train", CLEAN, "--model", "MuRP", "--dim", 4, "--epochs", 5)
    assert written == [0, 31, 52]  # the last follows the training


def test_a_disk_without_room_is_refused_before_training(refusal, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    monkeypatch.setattr(Trainer, "train", None)
    assert "checkpoints need" in refusal(*TRAIN)
    assert not names()


def with_small_files(*arguments):
    """From the second epoch on, a write fails part of the way, as on a full disk."""
    write = checkpoints.write_checkpoint

    def then_full(*state):
        write(*state)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    checkpoints.write_checkpoint = then_full
    command(*arguments)


@pytest.mark.cpu
def test_a_disk_that_fills_up_keeps_the_last_checkpoint(cli, processes):
    code, _, err = processes.run(with_small_files, *TRAIN, "--out", "run")
    assert code == 1
    assert "goes on without a new checkpoint" in err
    assert err.endswith("--out run --resume\n")
    assert names("run") == [CHECKPOINT]
    assert "after epoch 1" in cli(*TRAIN, "--out", "run", "--resume").err
    cli(*TRAIN, "--out", "whole")
    assert weights("run") == weights("whole")


def test_an_interrupted_evaluation_loses_no_training(cli, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Experiment, "evaluate", lambda *_: 1 / 0)
        cli(*TRAIN, "--refit", "--out", "run")
    monkeypatch.setattr(Trainer, "_train_stage", None)
    monkeypatch.setattr(runs.Run, "write", None)
    assert json.loads(cli(*TRAIN, "--refit", "--out", "run", "--resume").out)["mrr"] == load("run").summary["mrr"]
