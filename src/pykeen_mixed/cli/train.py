"""``pykeen-mixed train``."""

import logging
import os
import shlex
import sys
from contextlib import ExitStack
from typing import Any

import click

from pykeen_mixed.cli.options import FILE, data_options, device_option
from pykeen_mixed.cli.printing import print_json, print_table, printable
from pykeen_mixed.errors import InputError


@click.command("train", short_help="Train a model, save it and rank the test split.")
@click.argument("data")
@click.option("--out", metavar="DIR", help="A new or empty folder for the run.  [default: the first free run-N]")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out, if there is one.")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="The least time between checkpoints.  [default: 30 times what one takes to write]",
)
@click.option(
    "--preset", metavar="NAME", help="Settings to use instead of the recommended ones: see `pykeen-mixed presets`."
)
@click.option("--model", help="One of our models, or of PyKEEN's: see `pykeen ls models`.  [default: M2GNN]")
@click.option("--dim", type=click.IntRange(min=1), help="The embedding dimension; of each component, in a product.")
@click.option("--epochs", type=click.IntRange(min=1), help="The most epochs of each stage.")
@click.option("--learning-rate", type=click.FloatRange(0, 1e30, min_open=True), help="Of the first stage.")
@click.option("--batch-size", type=click.IntRange(min=1), help="Of the first stage; all processes share a batch.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For split and training.")
@device_option
@data_options
@click.option("--refit", is_flag=True, help="Then train on all splits, for the epochs that validation chose.")
@click.option("--warm-start", metavar="DIR", help="Carry the weights of this run over to a graph that has grown.")
@click.option("--negatives", type=FILE, help="Triples known to be false, to calibrate probabilities on.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def command(data: str, out: str | None, resume: bool, seed: int, as_json: bool, **options: Any) -> None:
    """Train a model with the recommended settings, save it, and rank the test split.

    DATA is a file of triples, a folder with train, valid and test files, or the name of a PyKEEN data set.
    """
    from pykeen_mixed.graph.readers.reading import read_rows
    from pykeen_mixed.graph.sources import load_graph
    from pykeen_mixed.runs.folder import CHECKPOINT, claimed, free_folder, read_graph

    reading = {name: options.pop(name) for name in ("columns", "encoding", "hold_out")}
    negatives, every = options.pop("negatives"), options.pop("checkpoint_every")
    arguments, first = _as_arguments(options)
    if resume and out is None:
        raise InputError("--resume needs the folder of the run; add --out DIR")
    leads = os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK") == "0"
    if not leads:
        logging.getLogger("pykeen_mixed").setLevel(logging.WARNING)
    elif out is not None:
        free_folder(out, resume)
    if negatives is not None:
        negatives = read_rows(negatives, encoding=reading["encoding"])
    previous = None if options["warm_start"] is None else read_graph(options["warm_start"])
    graph = load_graph(data, seed=seed, previous=previous, **reading)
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
    first = {"optimizer_kwargs": {"lr": rate}} if rate else {}
    first |= {"training_kwargs": {"batch_size": batch}} if batch else {}
    return {
        **options,
        "model_kwargs": {"embedding_dim": dim} if dim else None,
        "refit": options["refit"] or None,
    }, first


def _print_epoch(stage: Any) -> None:
    """In a log file, a line for about every tenth epoch stands in for the progress bar."""
    row, epochs = stage.history[-1], stage.settings["training_kwargs"]["num_epochs"]
    if row["epoch"] % max(1, epochs // 10) == 0 or row["epoch"] in (1, epochs):
        checked = f", validation MRR {row['validation_mrr']:.4f}" if "validation_mrr" in row else ""
        position = f"{stage.name}, epoch {row['epoch']}/{epochs}"
        click.echo(f"{position}: loss {row['loss']:.4g}{checked}, {row['seconds']:.0f} s", err=True)


def print_summary(summary: dict[str, Any]) -> None:
    """The metrics, the geometry, the extensions and what each stage added."""
    from pykeen_mixed.wording import count

    click.echo(f"{summary['model']}, {summary['parameters']:,} parameters, {summary['train_seconds']:.0f} s\n")
    if summary["test_triples"]:
        names = {"mrr": "MRR", "hits_at_1": "Hits@1", "hits_at_3": "Hits@3", "hits_at_10": "Hits@10"}
        print_table([{title: summary[name] for name, title in {**names, "test_triples": "test triples"}.items()}])
    else:
        click.echo("No triple was held out for testing, so there are no metrics.")
    if summary["geometry"]:
        click.echo()
        print_table(summary["geometry"])
    click.echo(f"\nExtensions beyond the paper: {', '.join(summary['extensions']) or 'none'}")
    if "updater_gain" in summary:
        kept = summary["stages"][-1]["best_epoch"]
        click.echo(
            f"The updater's stage added {summary['updater_gain']:.4f} to the validation MRR in {count(kept, 'epoch')}."
            if kept
            else "The updater did not improve the validation MRR, so it was left as it began."
        )
    if "curved_gain" in summary:
        click.echo(f"The curved term added {summary['curved_gain']:.4f} to the validation MRR of the base.")
    if summary.get("vacancy_gain"):
        click.echo(f"The vacancy bias added {summary['vacancy_gain']:.4f} to the validation MRR.")
    if "refit" in summary:
        triples = summary["refit"]["triples"]
        click.echo(f"The saved model was refitted on all {triples:,} triples. The metrics are of the one before.")
    if "directory" in summary:
        click.echo(f"\nThe run is in {printable(summary['directory'])}")
