"""``pykeen-mixed neighbours``."""

from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option


@click.command("neighbours", short_help="List the entities nearest to one.")
@asking.run_argument
@click.argument("entity")
@asking.top_option(10)
@asking.candidates_option
@asking.output_options
@device_option
def command(directory: str, entity: str, device: str | None, as_json: bool, out: Any, **options: Any) -> None:
    """List the entities nearest to ENTITY in the model's own geometry.

    DIR is a run that train saved.
    """
    asking.emit([asking.open_run(directory, device).neighbours(entity, **options)], as_json, out)
