"""What the commands that open a saved run share."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from pykeen_mixed.cli.options import FILE, Command
from pykeen_mixed.cli.printing import print_table


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _new_file(_context: click.Context, _option: click.Parameter, name: str | None) -> Any:
    if name is None:
        return None
    from pykeen_mixed.prediction.output import new_file

    return new_file(name)


def top_option(default: int) -> Callable[[Command], Command]:
    """Add ``--top``."""
    return click.option(
        "--top", type=click.IntRange(min=1), default=default, show_default=True, help="How many to list."
    )


run_argument = click.argument("directory", metavar="DIR")
candidates_option = click.option("--candidates", type=FILE, help="The only answers allowed, one label on each line.")
detail_options = _together(
    click.option("--shares", is_flag=True, help="Add each component's share of the score."),
    click.option("--probability", is_flag=True, help="Add a probability calibrated on the validation split."),
    click.option("--negatives", type=FILE, help="Triples known to be false. Adds a probability calibrated on them."),
)
output_options = _together(
    click.option("--json", "as_json", is_flag=True, help="Print a JSON list instead of a table."),
    click.option("--out", metavar="FILE", callback=_new_file, help="Write a new .csv, .tsv, .parquet or .json file."),
)


def open_run(directory: str, device: str | None) -> Any:
    """Load a run, after a look at its folder that does not wait for torch."""
    from pykeen_mixed.runs.folder import read_manifest

    read_manifest(directory)
    from pykeen_mixed.prediction.predictor import load

    return load(directory, device)


def details(run: Any, options: dict[str, Any]) -> dict[str, bool]:
    """Take the detail options out of ``options``, calibrate as they ask, and say what a probability assumes."""
    shares, probability, negatives = (options.pop(name) for name in ("shares", "probability", "negatives"))
    if negatives is not None:
        run.calibrate(negatives, encoding=options.get("encoding", "utf-8"))
    probability = probability or negatives is not None
    if probability and run.assumption:
        click.echo(run.assumption, err=True)
    return {"shares": shares, "probability": probability}


def emit(frames: Iterable[Any], as_json: bool, out: Any) -> None:
    """Print or write frames as they come."""
    from pykeen_mixed.prediction.output import json_pieces, write_table

    if out is not None:
        write_table(frames, out)
        click.echo(f"Wrote {out}", err=True)
    elif as_json:
        for piece in json_pieces(frames):
            click.echo(piece, nl=False)
    else:
        for frame in frames:
            print_table(frame)
