"""``pykeen-mixed report``."""

import itertools
from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option
from pykeen_mixed.cli.printing import printable


@click.command("report", short_help="Write a page of figures on a saved run.")
@asking.run_argument
@click.option(
    "--out", metavar="FILE", help="A new .html file.  [default: the first free report.html, report-2.html… in DIR]"
)
@click.option(
    "--entity", "entities", multiple=True, metavar="LABEL", help="Label it and show its attention. May be repeated."
)
@click.option(
    "--relation", "relations", multiple=True, metavar="LABEL", help="Draw it instead of the largest. May be repeated."
)
@click.option("--figures", metavar="FOLDER", help="Also save each figure in this new or empty folder.")
@click.option("--format", type=click.Choice(["png", "svg"]), help="Of the files in --figures.  [default: png]")
@device_option
def command(directory: str, out: str | None, format: str | None, device: str | None, **options: Any) -> None:
    """Write one self-contained HTML page on what a model learned, and print its path.

    DIR is a run that train saved. The page has metrics by relation and degree, the course of the training, each
    component's contribution, and the entities in their spaces.
    """
    from pykeen_mixed.graph.readers.reading import as_path
    from pykeen_mixed.plots.canvas import require
    from pykeen_mixed.plots.files import new_path
    from pykeen_mixed.runs.folder import free_folder, read_manifest

    read_manifest(directory)
    folder = as_path(directory)
    names = (folder / f"report{f'-{number}' * (number > 1)}.html" for number in itertools.count(1))
    page = next(path for path in names if not path.exists()) if out is None else new_path(out, "html", "htm")
    if options["figures"] is not None:
        free_folder(options["figures"])
    elif format is not None:
        raise click.UsageError("--format is that of the files in --figures; name a folder for them")
    require("matplotlib")
    require("jinja2")
    from pykeen_mixed.plots.report import write_report

    run = asking.open_run(directory, device)
    write_report(run, page, format=format or "png", title=folder.resolve().name, **options)
    click.echo(printable(str(page)))
