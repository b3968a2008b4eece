"""The ``pykeen-mixed`` command. A subcommand is the ``command`` of the module with its name.

These modules import the library inside their functions, so that ``--help`` answers at once.
"""

import importlib
import signal
import sys

import click

from pykeen_mixed.cli.process import tune_process
from pykeen_mixed.cli.quiet import notes_only
from pykeen_mixed.errors import MixedError

COMMANDS = (
    "train",
    "predict",
    "explain",
    "missing",
    "neighbours",
    "evaluate",
    "compare",
    "audit",
    "export",
    "inspect",
    "report",
    "serve",
    "search",
    "config",
    "presets",
    "reproduce",
)


@click.group(
    commands={name: importlib.import_module(f"{__name__}.{name}").command for name in COMMANDS},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="pykeen-mixed")
def group() -> None:
    """Complete knowledge graphs in mixed geometries."""
    click.get_current_context().with_resource(notes_only())


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does."""


def _terminate(*_: object) -> None:
    raise _Terminated


def main() -> None:
    """Run a command, and turn a user's mistake into one line on standard error."""
    tune_process()
    handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        sys.exit(group.main(prog_name="pykeen-mixed", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (MixedError, OSError) as error:
        _fail(str(error), 1, error)
    except click.Abort as error:
        terminated = isinstance(error.__cause__, _Terminated)
        _fail("terminated" if terminated else "interrupted", 143 if terminated else 130, error.__cause__)
    finally:
        signal.signal(signal.SIGTERM, handler)


def _fail(message: str, status: int, error: BaseException | None = None) -> None:
    message = "; ".join([message, *getattr(error, "__notes__", ())])
    click.echo(f"Error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)
