"""``pykeen-mixed reproduce``."""

from functools import partial
from pathlib import Path

import click

from pykeen_mixed.cli.options import device_option
from pykeen_mixed.cli.printing import print_table
from pykeen_mixed.reproduction.tables import TABLES


@click.command("reproduce")
@click.argument("table", required=False, type=click.Choice(list(TABLES)), metavar="[TABLE]")
@click.option("--seeds", type=click.IntRange(min=1), default=3, show_default=True, help="Run seeds 0 to N - 1.")
@click.option(
    "--only",
    multiple=True,
    metavar="WORD",
    help="Only rows with this data set, model, kind or dimension. May be repeated.",
)
@click.option("--data", type=click.Path(path_type=Path), help="A folder with WN18RR and so on.  [default: PyKEEN's]")
@device_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    help="For the table and the runs.",
)
@click.option("--ours", is_flag=True, help="Train nothing, and show the runs recorded with this package.")
def command(
    table: str | None, seeds: int, only: tuple[str, ...], data: Path | None, device: str | None, out: Path, ours: bool
) -> None:
    """Reproduce a table or figure of the papers.

    It is written to OUT beside the published values. Finished runs are kept in OUT/runs and skipped the next time.
    Without TABLE, list the tables.
    """
    from pykeen_mixed.reproduction.reproduce import finish_runs, render_table

    if table is None:
        print_table([{"table": name, "what": entry.title} for name, entry in TABLES.items()])
        return
    if not ours:
        finish_runs(table, out / "runs", range(seeds), only, data, device, partial(click.echo, err=True))
    click.echo(render_table(table, None if ours else out / "runs", out))
