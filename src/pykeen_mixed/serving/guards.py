"""Who may ask, and how much."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 2**20
_TOO_LARGE = f"the request is past the limit of {MOST_BYTES:,} bytes"
_PUBLIC = ("/", "/page.js", "/page.css")
"""The page holds nothing of the run, and must load before it can send a token."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def is_loopback(host: str | None) -> bool:
    """Whether a name or an address stays on this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _host(headers: Headers) -> str | None:
    try:
        return urlsplit(f"//{headers.get('host', '')}").hostname
    except ValueError:
        return None


class Guard:
    """Without a token, it answers only requests for this machine's own name, which defeats DNS rebinding."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        if self.token is None and not is_loopback(_host(headers)):
            return 400, "the Host header names another machine; use localhost, or serve with --token"
        if path in _PUBLIC:
            return None
        if headers.get("sec-fetch-site") == "cross-site" and headers.get("sec-fetch-mode") != "navigate":
            return 403, "pages of other sites may not ask this server"
        given = headers.get("authorization", "").encode("latin-1")
        if self.token is not None and not hmac.compare_digest(given, f"Bearer {self.token}".encode()):
            return 401, "this server needs its token, in the header Authorization: Bearer TOKEN"
        return (413, _TOO_LARGE) if int(headers.get("content-length", 0)) > MOST_BYTES else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def limited() -> Message:
            nonlocal received
            if (received := received + len((message := await receive()).get("body", b""))) > MOST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        app = self.app if refusal is None else JSONResponse({"detail": refusal[1]}, refusal[0])
        await app(scope, limited, marked)
