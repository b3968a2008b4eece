"""``pykeen-mixed serve``."""

import socket
from contextlib import suppress

import click

from pykeen_mixed.cli import asking
from pykeen_mixed.cli.options import device_option
from pykeen_mixed.errors import InputError


@click.command("serve", short_help="Explore a run in a browser, and ask it over HTTP.")
@asking.run_argument
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on. Others need --token.")
@click.option("--token", envvar="PYKEEN_MIXED_TOKEN", show_envvar=True, help="The secret that clients must send.")
@device_option
def command(directory: str, host: str, port: int, token: str | None, device: str | None) -> None:
    """Load a run once, and serve a page and an API until you press Ctrl-C.

    DIR is a run that train saved. It is only read. The API describes itself at /openapi.json.
    """
    try:
        import uvicorn

        from pykeen_mixed.serving.guards import is_loopback
    except ImportError:
        raise InputError("serving needs FastAPI and uvicorn: run pip install 'pykeen-mixed[serve]'") from None
    if not (token := token or None) and not is_loopback(host):
        raise InputError(
            f"others can reach {host or 'that address'}, so it needs a secret; add --token, or leave out --host"
        )
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise InputError("a token may have only ASCII letters, digits and punctuation")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port} of {host} ({error.strerror}); choose another --port or --host"
        ) from None
    with listener:
        run = asking.open_run(directory, device)
        from pykeen_mixed.serving.app import create_app

        # Connections inherit this. asyncio would set it only on a socket of its own making.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        settings = uvicorn.Config(create_app(run, token), log_level="warning", timeout_graceful_shutdown=2)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        click.echo(f"Serving at {address}" + " (add #token=TOKEN to open the page)" * bool(token))
        with suppress(KeyboardInterrupt):  # the usual way to end it
            uvicorn.Server(settings).run([listener])
