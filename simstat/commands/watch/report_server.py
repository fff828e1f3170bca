"""Serves the report on the loopback interface, and notifies browsers of each change."""

import json
import mimetypes
import secrets
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markupsafe import Markup

from simstat.workflow.publish import read_manifest

_LIVE_RELOAD_TEMPLATE = Path(__file__).with_name("live.html")
_LIVE_RELOAD_SCRIPT = Path(__file__).with_name("live-reload.js")
_EMPTY_PAGE = b'<!doctype html><html lang="en"><meta charset="utf-8"><title>simstat</title><body>'
_ALLOWED_HOSTS = ("127.0.0.1", "localhost")


@dataclass(frozen=True)
class Status:
    version: str = ""  # the page's hash
    working: str = ""
    error: str = ""


class ReportServer(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__((_ALLOWED_HOSTS[0], port), _RequestHandler)
        self.output_directory: Path | None = None
        self.status = Status()
        # Any local user can connect. As the first path segment, relative links keep the token.
        self.token = secrets.token_hex(24)
        self._status_changed = threading.Condition()

    @property
    def url(self) -> str:
        return f"http://{_ALLOWED_HOSTS[0]}:{self.server_port}/{self.token}/"

    @contextmanager
    def open_in_browser(self, directory: Path) -> Iterator[None]:
        """Open the report through a redirect file of mode 600, since `ps` shows arguments.

        A sandboxed browser can read the project's `directory`, but not the temporary one.
        """
        directory.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=directory, prefix=".watch-", suffix=".html") as file:
            file.write(f'<meta http-equiv="refresh" content="0; url={self.url}">'.encode())
            file.flush()
            uri = Path(file.name).absolute().as_uri()
            threading.Thread(target=webbrowser.open, args=[uri], daemon=True).start()
            yield

    def update_status(self, **changes: str) -> None:
        with self._status_changed:
            self.status = replace(self.status, **changes)
            self._status_changed.notify_all()

    def wait_for_status_change(self, status: Status) -> None:
        """Wait up to 30 seconds for the status to differ from `status`."""
        with self._status_changed:
            self._status_changed.wait_for(lambda: self.status != status, timeout=30)

    def resolve_file(self, name: str) -> Path | None:
        """Return the path of `name` if simstat wrote it. The directory may hold user files."""
        if self.output_directory is None or name not in read_manifest(self.output_directory):
            return None
        path = (self.output_directory / name).resolve()
        return (
            path
            if path.is_file() and path.is_relative_to(self.output_directory.resolve())
            else None
        )


class _RequestHandler(BaseHTTPRequestHandler):
    server: ReportServer

    def do_GET(self) -> None:
        path_text = unquote(self.path.partition("?")[0])
        token, separator, name = path_text.removeprefix("/").partition("/")
        with suppress(ConnectionError):
            # Check the Host header against DNS rebinding.
            if self.headers.get("Host", "").partition(":")[0] not in _ALLOWED_HOSTS:
                self.send_error(HTTPStatus.FORBIDDEN)
            elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
                explanation = "Open the URL that simstat watch printed, which includes its token"
                self.send_error(HTTPStatus.FORBIDDEN, explain=explanation)
            elif not separator:  # relative links need the trailing slash
                self.send_response(HTTPStatus.FOUND)
                self.send_header("Location", f"/{token}/")
                self.end_headers()
            elif name in ("", "index.html"):
                self._send_content("text/html; charset=utf-8", self._render_page())
            elif name == ".status":
                self._stream_status()
            elif path := self.server.resolve_file(name):
                content_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
                self._send_content(content_type, path.read_bytes())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def _render_page(self) -> bytes:
        status, path = self.server.status, self.server.resolve_file("index.html")
        live_reload_html = Markup(_LIVE_RELOAD_TEMPLATE.read_text(encoding="utf-8")) % {
            **asdict(status),
            "script": Markup(_LIVE_RELOAD_SCRIPT.read_text(encoding="utf-8")),
        }
        return (path.read_bytes() if path else _EMPTY_PAGE) + live_reload_html.encode()

    def _stream_status(self) -> None:
        """Send server-sent events. One is also sent periodically, to detect a closed tab."""
        self._send_content("text/event-stream", b"")
        while True:
            status = self.server.status
            self.wfile.write(f"data: {json.dumps(asdict(status))}\n\n".encode())
            self.server.wait_for_status_change(status)

    def _send_content(self, content_type: str, content: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Suppress request logs, so that the terminal shows only the run's output."""
