"""``pykeen-mixed compare``."""

from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option


@click.command("compare", short_help="Say whether runs differ by more than noise.")
@click.argument("directories", metavar="DIR DIR...", nargs=-1, required=True)
@asking.output_options
@device_option
def command(directories: tuple[str, ...], device: str | None, as_json: bool, out: Any) -> None:
    """Give each run's difference from the first, with its 95% interval.

    The runs must have the same test triples: train them on the same data with the same --split-seed.
    """
    from pykeen_mixed.prediction.comparison import compare

    asking.emit([compare(*directories, device=device)], as_json, out)
