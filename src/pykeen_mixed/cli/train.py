"""``pykeen-mixed train``."""

import logging
import math
import os
import shlex
import sys
from contextlib import ExitStack
from typing import Any

import click

from pykeen_mixed.cli.options import FILE, data_options, device_option
from pykeen_mixed.cli.printing import print_json, print_metrics, print_table, printable
from pykeen_mixed.errors import InputError


@click.command("train", short_help="Train a model, save it and rank the test split.")
@click.argument("data")
@click.option("--out", metavar="DIR", help="A new or empty folder for the run.  [default: the first free run-N]")
@click.option("--resume", is_flag=True, help="Go on with the run in --out: to its end, or for more --epochs.")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="The least time between checkpoints.  [default: 30 times what one takes to write]",
)
@click.option(
    "--preset", metavar="NAME", help="Settings to use instead of the recommended ones: see `pykeen-mixed presets`."
)
@click.option("--quick", is_flag=True, help="Smaller vectors and fewer epochs, for a first answer soon.")
@click.option("--model", help="One of our models, or of PyKEEN's: see `pykeen ls models`.  [default: M2GNN]")
@click.option("--dim", type=click.IntRange(min=1), help="The embedding dimension; of each component, in a product.")
@click.option("--epochs", type=click.IntRange(min=1), help="The most epochs of each stage.")
@click.option("--learning-rate", type=click.FloatRange(0, 1e30, min_open=True), help="Of the first stage.")
@click.option("--batch-size", type=click.IntRange(min=1), help="Of the first stage; all processes share a batch.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For split and training.")
@click.option("--split-seed", type=click.IntRange(min=0), help="For the split alone.  [default: --seed]")
@device_option
@data_options
@click.option("--no-split", is_flag=True, help="Train on every triple, and measure nothing.")
@click.option("--no-rerank", is_flag=True, help="Answer with the vectors alone, without evidence from the graph.")
@click.option("--refit", is_flag=True, help="Then train on all splits, for the epochs that validation chose.")
@click.option("--warm-start", metavar="DIR", help="Carry the weights of this run over to a graph that has grown.")
@click.option("--negatives", type=FILE, help="Triples known to be false, to calibrate probabilities on.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def command(data: str, out: str | None, resume: bool, seed: int, as_json: bool, **options: Any) -> None:
    """Train a model with the recommended settings, save it, and rank the test split.

    DATA is a file of triples, a folder with train, valid and test files, or the name of a PyKEEN data set.
    """
    from pykeen_mixed.graph.readers.reading import as_path, read_rows
    from pykeen_mixed.graph.sources import load_graph
    from pykeen_mixed.runs.folder import CHECKPOINT, claimed, free_folder, read_graph
    from pykeen_mixed.runs.migrations import reading_for

    reading = {
        name: options.pop(name) for name in ("columns", "encoding", "hold_out", "relation", "nodes", "symmetric")
    }
    split_seed = options.pop("split_seed")
    reading["split"] = not options.pop("no_split")
    negatives, every = options.pop("negatives"), options.pop("checkpoint_every")
    arguments, first = _as_arguments(options)
    if resume and out is None:
        raise InputError("--resume needs the folder of the run; add --out DIR")
    leads = os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK") == "0"
    if not leads:
        logging.getLogger("pykeen_mixed").setLevel(logging.WARNING)
    elif out is not None:
        free_folder(out, resume)
    if resume and out:
        reading |= reading_for(as_path(out))
    if negatives is not None:
        negatives = read_rows(negatives, encoding=reading["encoding"])
    previous = None if options["warm_start"] is None else read_graph(options["warm_start"])
    graph = load_graph(data, seed=seed if split_seed is None else split_seed, previous=previous, **reading)
    from pykeen_mixed.pipelines.resuming import train_in
    from pykeen_mixed.team import joined

    bars, folder = leads and sys.stderr.isatty(), None
    try:
        with ExitStack() as stack:
            stack.enter_context(joined(options["device"]))
            folder = stack.enter_context(claimed(out, resume)) if leads else None
            arguments |= {"dataset": graph, "random_seed": seed, "use_tqdm": bars}
            on_epoch = _print_epoch if leads and not bars else lambda _: None
            summary = train_in(
                folder, arguments, first_stage=first, negatives=negatives, every=every, on_epoch=on_epoch
            )
    except BaseException as error:
        if folder is not None and (folder / CHECKPOINT).exists() and not isinstance(error, InputError):
            error.add_note(f"to go on, repeat the command with --out {printable(shlex.quote(str(folder)))} --resume")
        raise
    if summary is not None:
        (print_json if as_json else print_summary)({**summary, "directory": str(folder)})


def _as_arguments(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The pipeline's arguments, and those of its first stage. A second has another optimiser and its own rate."""
    dim, rate, batch = (options.pop(name) for name in ("dim", "learning_rate", "batch_size"))
    if rate and math.isnan(rate):
        raise click.BadParameter("nan is no rate; give a number such as 0.1", param_hint="'--learning-rate'")
    first = {"optimizer_kwargs": {"lr": rate}} if rate else {}
    first |= {"training_kwargs": {"batch_size": batch}} if batch else {}
    rerank = False if options.pop("no_rerank") else None
    return {
        **options,
        "rerank": rerank,
        "model_kwargs": {"embedding_dim": dim} if dim else None,
        **{flag: options[flag] or None for flag in ("quick", "refit")},
    }, first


def _print_epoch(stage: Any) -> None:
    """In a log file, a line for about every tenth epoch stands in for the progress bar."""
    row, epochs = stage.history[-1], stage.settings["training_kwargs"]["num_epochs"]
    if row["epoch"] % max(1, epochs // 10) == 0 or row["epoch"] in (1, epochs):
        checked = f", validation MRR {row['validation_mrr']:.4f}" if "validation_mrr" in row else ""
        position = f"{stage.name}, epoch {row['epoch']}/{epochs}"
        left = ""
        if 1 < (done := len(stage.history)) < epochs:  # the first epoch may have waited for the compiler
            left = f", about {(row['seconds'] - stage.history[0]['seconds']) / (done - 1) * (epochs - done):.0f} s left"
        click.echo(f"{position}: loss {row['loss']:.4g}{checked}, {row['seconds']:.0f} s{left}", err=True)


def _gain(gain: float) -> str:
    return f"{gain:.4f}" if gain else "nothing beyond noise"


def print_summary(summary: dict[str, Any]) -> None:
    """The metrics, the geometry, the extensions and what each stage added."""
    from pykeen_mixed.wording import count

    click.echo(f"{summary['model']}, {summary['parameters']:,} parameters, {summary['train_seconds']:.0f} s\n")
    is_reranked = summary.get("reranker", {}).get("used")
    if summary["test_triples"]:
        print_metrics(summary, is_reranked)
        click.echo(f"On {count(summary['test_triples'], 'test triple')}. ± is half the 95% interval.")
    else:
        click.echo("No triple was held out for testing, so there are no metrics.")
    if (comparable := summary.get("comparable_validation_mrr")) and comparable > (
        summary["validation_mrr"] or 1
    ) + 0.005:
        click.echo(
            f"The vectors' validation MRR is {comparable:.4f} when filtered as the test is. During training it was "
            f"{summary['validation_mrr']:.4f}, as test triples then count as wrong answers."
        )
    if summary["geometry"]:
        click.echo()
        print_table(summary["geometry"])
    click.echo(f"\nExtensions beyond the paper: {', '.join(summary['extensions']) or 'none'}")
    if "updater_gain" in summary:
        kept = summary["stages"][-1]["best_epoch"]
        click.echo(
            f"The updater added {_gain(summary['updater_gain'])} to the validation MRR in {count(kept, 'epoch')}."
            if kept
            else "The updater did not improve the validation MRR, so it was left as it began."
        )
    if "curved_gain" in summary:
        click.echo(f"The curved term added {_gain(summary['curved_gain'])} to the validation MRR of the base.")
    if "rerank_gain" in summary:
        click.echo(f"Re-ranking added {_gain(summary['rerank_gain'])} to the test MRR.")
    if summary.get("vacancy_gain"):
        click.echo(f"The vacancy bias added {summary['vacancy_gain']:.4f} to the validation MRR.")
    if "reranker" in summary and not is_reranked:
        queries = count(summary["reranker"]["queries"], "validation query")
        click.echo(f"Re-ranking could not be shown to help on {queries}, so the vectors' order stands.")
    if "refit" in summary:
        triples = summary["refit"]["triples"]
        click.echo(f"The saved model was refitted on all {triples:,} triples. The metrics are of the one before.")
    if summary.get("knows_held_out"):
        click.echo("The saved run then learned the held-out triples too, and answers with every row of your data.")
    if "directory" in summary:
        click.echo(f"\nThe run is in {printable(summary['directory'])}")
