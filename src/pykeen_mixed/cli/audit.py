"""``pykeen-mixed audit``."""

from typing import Any

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option


@click.command("audit", short_help="List the graph's own facts that look wrong.")
@asking.run_argument
@asking.top_option(20)
@asking.output_options
@device_option
def command(directory: str, top: int, device: str | None, as_json: bool, out: Any) -> None:
    """List the graph's own triples, most doubtful first, with reasons and a likelier alternative.

    DIR is a run that train saved. Each triple is judged by a model that did not train on it, so this trains four
    and takes up to twice as long as the run did.
    """
    run = asking.open_run(directory, device)
    from pykeen_mixed.pipelines.audit import audit

    frame = audit(run, top=top)
    if not as_json and out is None:  # the reasons name the alternative
        frame = frame.drop(columns=[name for name in frame if name.startswith("alternative")])
    asking.emit([frame], as_json, out)
