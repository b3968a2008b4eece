"""``pykeen-mixed export``."""

from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.printing import printable


@click.command("export", short_help="Write the vectors with their labels.")
@asking.run_argument
@click.option("--out", metavar="FOLDER", help="A new or empty folder.  [default: DIR's name with -export]")
@click.option(
    "--format",
    type=click.Choice(["npz", "parquet", "tsv", "csv"]),
    default="npz",
    show_default=True,
    help="Of the tables.",
)
@click.option(
    "--coordinates",
    type=click.Choice(["tangent", "ball", "ambient"]),
    help="Of entities in curved components.  [default: those in which the score is written]",
)
def command(directory: str, out: str | None, **options: Any) -> None:
    """Write the vectors of entities and relations, with their labels and geometry.

    DIR is a run that train saved.
    """
    from pykeen_mixed.graph.readers.reading import as_path
    from pykeen_mixed.runs.folder import free_folder

    folder = free_folder(f"{as_path(directory).resolve().name}-export" if out is None else out)
    asking.open_run(directory, "cpu").export(folder, **options)
    for path in sorted(folder.iterdir()):
        click.echo(printable(str(path)))
