"""`/metrics`, `/healthz` and `/readyz`, which are open to all, and the console."""

import socket
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import SecretStr

from flowweir.daemon.access import Access
from flowweir.daemon.console import Console
from flowweir.daemon.metrics import registry_for
from flowweir.daemon.scaling.scorer_status import ScorerStatus
from flowweir.daemon.status import Status
from flowweir.errors import FlowweirError

MAX_CONNECTIONS = 64


class Server(ThreadingHTTPServer):
    def __init__(
        self,
        listen: str,
        status: Status | ScorerStatus,
        state: Path | None = None,
        token: SecretStr | None = None,
    ) -> None:
        """With a state folder it serves the console too."""
        host, _, port = listen.rpartition(":")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.status = status
        self.registry = registry_for(status)
        self._places = threading.Semaphore(MAX_CONNECTIONS)
        try:
            super().__init__((host.strip("[]"), int(port)), _Handler)
        except OSError as error:
            raise FlowweirError(
                f"cannot listen on {listen}: {error.strerror}; choose another with --listen"
            ) from error
        self.url = f"http://{host}:{self.server_address[1]}"
        self.console = None
        if state and isinstance(status, Status):
            self.console = Console(status, state, Access(str(self.server_address[0]), token))

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would look the address up in DNS.

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[0.1], name="http", daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def service_actions(self) -> None:
        if self.console:
            self.console.note_totals()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        status = self.server.status
        match self.path.partition("?")[0]:
            case "/metrics":
                metrics = generate_latest(self.server.registry)
                self._reply(HTTPStatus.OK, metrics, {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
            case "/healthz":
                self._check(status.is_alive, "the main loop is stuck")
            case "/readyz":
                self._check(status.is_ready, "the broker does not answer" if status.recovered else "starting")
            case _ if console := self.server.console:
                host, authorization = (self.headers.get(name, "") for name in ("Host", "Authorization"))
                self._reply(*console.reply(self.path, host, authorization))
            case _:
                self._reply(HTTPStatus.NOT_FOUND, b"flowweir serves /metrics, /healthz and /readyz\n")

    do_HEAD = do_GET

    def _check(self, passes: bool, otherwise: str) -> None:
        self._reply(
            *(
                (HTTPStatus.OK, b"ok\n")
                if passes
                else (HTTPStatus.SERVICE_UNAVAILABLE, f"{otherwise}\n".encode())
            )
        )

    def _reply(self, code: HTTPStatus, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(code)
        for name, value in (headers or {"Content-Type": "text/plain; charset=utf-8"}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
