"""Options for reading data and choosing a device."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False)
device_option = click.option("--device", help="Such as cpu or cuda:0.  [default: a GPU if there is one]")


def reading_options(command: Command) -> Command:
    """Add ``--columns`` and ``--encoding``."""
    command = click.option("--encoding", default="utf-8", show_default=True, help="Encoding of text files.")(command)
    return click.option(
        "--columns",
        metavar="HEAD,RELATION,TAIL",
        help="The three columns to read: names in the header, or positions counted from 1.",
    )(command)


def data_options(command: Command) -> Command:
    """Add the options for a whole graph, in the form that ``load_graph`` takes."""
    command = click.option(
        "--symmetric", multiple=True, metavar="RELATION", help="This relation has no direction. May be repeated."
    )(command)
    command = click.option("--nodes", type=FILE, help="A table with the id, name and kind of entities.")(command)
    command = click.option("--relation", metavar="NAME", help="Read rows of two entities, with this relation.")(command)
    command = click.option(
        "--hold-out",
        multiple=True,
        metavar="RELATION",
        callback=lambda _context, _option, names: names or None,
        help="Take validation and test triples from this relation only. May be repeated.",
    )(command)
    return reading_options(command)
