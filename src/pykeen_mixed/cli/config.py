"""``pykeen-mixed config``."""

import shlex
from typing import Any

import click

from pykeen_mixed.cli.options import data_options
from pykeen_mixed.cli.printing import printable


@click.command("config", short_help="Write our settings for PyKEEN's own pipeline.")
@click.argument("data", required=False)
@click.option("--out", metavar="DIR", default="config", show_default=True, help="A new or empty folder.")
@click.option("--preset", metavar="NAME", help="Settings to write instead of the recommended ones.")
@click.option("--model", help="One of our models, or of PyKEEN's.  [default: M2GNN]")
@click.option("--dim", type=click.IntRange(min=1), help="The embedding dimension; of each component, in a product.")
@click.option("--epochs", type=click.IntRange(min=1), help="The most epochs of each stage.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For split and training.")
@data_options
def command(data: str | None, out: str, dim: int | None, seed: int, **options: Any) -> None:
    """Write a preset, or the recommended settings for DATA, as a configuration for `pykeen experiments run`.

    DATA is as for train, and may be left out with --preset. Unless it is one of PyKEEN's data sets, its splits are
    written beside the configuration.
    """
    if data is None and options["preset"] is None:
        raise click.UsageError("give DATA or --preset")
    from pykeen_mixed.graph.readers.reading import as_path
    from pykeen_mixed.pipelines.configuration import FILE, configuration

    arguments = {name: options.pop(name) for name in ("preset", "model", "epochs")}
    if data is not None:
        reading = {name: x for name, x in options.items() if x and x != "utf-8"}
        arguments |= {"dataset": data, "dataset_kwargs": reading}
    configuration(out, **arguments, model_kwargs={"embedding_dim": dim} if dim else None, random_seed=seed)
    click.echo(printable(f"pykeen experiments run {shlex.quote(str(as_path(out) / FILE))}"))
