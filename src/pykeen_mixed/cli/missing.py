"""``pykeen-mixed missing``."""

import sys
from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option


@click.command("missing")
@asking.run_argument
@click.option("--relation", metavar="LABEL", help="Search this relation only.")
@asking.top_option(100)
@asking.kind_option
@asking.with_option
@asking.detail_options
@asking.output_options
@device_option
def command(directory: str, relation: str | None, top: int, device: str | None, **options: Any) -> None:
    """List the most likely facts that the graph lacks.

    DIR is a run that train saved. The score is log-odds, which can be compared across queries.
    """
    run = asking.open_run(directory, device, options["added"])
    frame = run.missing(
        relation, top=top, kind=options["kind"], progress=sys.stderr.isatty(), **asking.details(run, options)
    )
    asking.emit([frame], options["as_json"], options["out"])
