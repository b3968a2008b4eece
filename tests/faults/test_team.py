"""Two CPU processes that talk over loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import torch
from pykeen.training.callbacks import TrainingCallback
from torch.testing import assert_close

from pykeen_mixed import FusedEvaluator, FusedTrainingLoop, NonFiniteError, Predictor, load, pipeline
from pykeen_mixed.pipelines.trainer import Trainer
from pykeen_mixed.reranking.fitting import fit_reranker
from pykeen_mixed.team import joined
from pykeen_mixed.training.batches import Batch
from pykeen_mixed.training.exchange import GradientExchange
from tests.faults.processes import LOOPBACK, TRAIN, command, names, weights
from tests.models.cases import graph, random_model

TRIPLES = graph(600, triples=700, inverse=True)
STEPS = {
    "rows": ("MuRP", {"embedding_dim": 256}, "sampled"),
    "dense": ("ComplEx", {"embedding_dim": 4, "regularizer": None, "loss": "crossentropy"}, "all"),
    "sum": ("MuRP", {"embedding_dim": 256, "loss_kwargs": {"reduction": "sum"}, "loss": "bcewithlogits"}, "sampled"),
    "updater": ("M2GNN", {"embedding_dim": 74, "num_heads": 1, "edge_dropout": 0.0}, "sampled"),
}


def loop_of(case):
    name, options, candidates = STEPS[case]
    model = random_model(name, TRIPLES, **options).train()
    sampling = {"num_negs_per_pos": 10} if candidates == "sampled" else None
    return FusedTrainingLoop(
        model=model,
        triples_factory=TRIPLES,
        optimizer="sgd",
        optimizer_kwargs={"lr": 0.5},
        candidates=candidates,
        negative_sampler_kwargs=sampling,
    )


def one_step_of_each():
    exchange, results = GradientExchange.__call__, {}

    def counting(self, loss):
        loss = exchange(self, loss)
        seen["sent"] = self.sent
        return loss

    class First(TrainingCallback):
        def post_batch(self, epoch, batch, **kwargs):
            seen.update(batch=tuple(batch), state=self.model.state_dict())
            raise StopIteration

    GradientExchange.__call__ = counting
    with joined("cpu") as team:
        for case in STEPS:
            results[case] = seen = {}
            with pytest.raises(StopIteration):
                loop_of(case).train(TRIPLES, batch_size=16, continue_training=True, callbacks=First, use_tqdm=False)
    torch.save(results, f"{team.rank}.pt")


def test_a_step_equals_one_process_on_the_joined_batch(processes, tmp_path):
    for code, _, err in processes.team(2, one_step_of_each):
        assert code == 0, err
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    for case in STEPS:
        loop, halves = loop_of(case), [Batch(*results[case]["batch"]) for results in (first, second)]
        triples = torch.cat([half.triples for half in halves])
        assert len(triples.unique(dim=0)) == 16
        step = loop._plain_step(loop.batches_of(TRIPLES, batch_size=16), None, 0.0)
        if case == "dense":
            step(Batch(triples))
        else:  # each half has negatives of its own
            assert not torch.equal(halves[0].negatives, halves[1].negatives)
            for half in halves:
                step(half)
                loop.model.post_forward_pass()
            loop.optimizer.param_groups[0]["lr"] /= 1 if case == "sum" else 2
        loop.optimizer.step()
        assert_close(first[case]["state"], loop.model.state_dict())
        assert_close(first[case]["state"], second[case]["state"], rtol=0, atol=0)
    # 8 heads, 8 tails and 10 negatives of 600 rows, beside the small tables.
    assert 26 * 256 * 4 < first["rows"]["sent"] < 600 * 256 * 4 / 8


def metrics(entities):
    triples = graph(entities, triples=700)
    model, options = random_model("M2GNN", triples), {"batch_size": 64, "use_tqdm": False}
    evaluator = FusedEvaluator(filtered=False)
    result = evaluator.evaluate(model, triples.mapped_triples, **options).to_flat_dict()
    next(model.relation_representations.parameters()).detach()[-1] = torch.nan  # only the last queries meet it
    with pytest.raises(NonFiniteError, match="lower learning rate"):
        evaluator.evaluate(model, triples.mapped_triples, **options)
    return result


def print_metrics():
    with joined("cpu"):
        print(json.dumps([metrics(40), metrics(600)], sort_keys=True))


def test_metrics_are_those_of_one_process(processes):
    expected = json.dumps([metrics(40), metrics(600)], sort_keys=True)
    for code, out, err in processes.team(2, print_metrics):
        assert (code, out.strip()) == (0, expected), err


def second_is_killed(*arguments):
    after = Trainer._after_epoch

    def dying(self, stage):
        after(self, stage)
        if os.environ["RANK"] == "1" and len(stage.history) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    Trainer._after_epoch = dying
    command(*arguments)


@pytest.mark.parametrize("model", ["M2GNN", "MIG-TF"])
def test_a_killed_process_ends_the_job_which_resumes_on_any_number(cli, processes, model):
    train = (*TRAIN, "--model", model, "--refit")
    (code, out, err), (other, *_) = processes.team(2, second_is_killed, *train, "--out", "two")
    assert (code, out, other) == (1, "", -9)
    assert "lost contact" in err
    assert err.endswith("--out two --resume\n")
    shutil.copytree("two", "one")
    for place in ("two", "whole"):
        first, second = processes.team(2, command, *train, "--out", place, "--resume")
        assert (first[0], second) == (0, (0, "", "")), first
    assert weights("two") == weights("whole")
    assert "Resuming after epoch" in cli(*train, "--out", "one", "--resume").err
    assert load("one").summary["refit"]["triples"] == 24


def own_seed(*arguments):
    command(*arguments, "--seed", os.environ["RANK"])


def test_a_team_that_cannot_work_is_refused(processes):
    assert "the first process has seed = 0" in processes.team(2, own_seed, *TRAIN)[1][2]
    assert "only the fused loop" in processes.team(2, command, *TRAIN, "--model", "HolE")[0][2]


def test_torchrun_writes_one_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port} -m pykeen_mixed"
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch.split(), *map(str, TRAIN), "--device", "cpu"],
        cwd=tmp_path,
        env={**os.environ, "GLOO_SOCKET_IFNAME": LOOPBACK},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert names(tmp_path) == ["run-1"]
    assert json.loads(done.stdout)["mrr"] == pytest.approx(load(tmp_path / "run-1").evaluate().overall["mrr"])


def reranked():
    facts = [[f"{x} {i}", x, f"town {i % 40}"] for i in range(300) for x in ("works in", "lives in")]
    facts += [[f"works in {i}", "is", f"lives in {i}"] for i in range(300)]
    with joined("cpu"):
        result = pipeline(dataset=facts, model="MuRP", model_kwargs={"embedding_dim": 4}, epochs=2, use_tqdm=False)
        alone, figures = Predictor.of(result), result.summary
    ours, own = figures["reranker"], fit_reranker(alone.model, alone.facts)[1]
    for name, tolerance in (("validation_mrr_before", 1e-4), ("listed", 1e-4), ("validation_mrr", 0.02)):
        assert ours[name] == pytest.approx(own[name], abs=tolerance)
    assert figures["mrr"] == pytest.approx(alone.evaluate().overall["mrr"], abs=1e-3)


def test_a_team_fits_the_reranker_of_one_process(processes):
    for code, _, err in processes.team(2, reranked):
        assert code == 0, err
