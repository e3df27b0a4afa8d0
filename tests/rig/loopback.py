"""A small HTTP server on a free loopback port."""

import contextlib
import json
import secrets
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    """Below those that the kernel hands out, which any connection may take before the server has started."""
    while True:
        with (
            contextlib.suppress(OSError),
            socket.create_server(("127.0.0.1", 10_000 + secrets.randbelow(20_000))) as free,
        ):
            return free.getsockname()[1]


def until(condition, seconds=120):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never came true"
        # Asking takes the processor from what is waited for.
        time.sleep(min(0.4, 0.05 + waited / 8))
    return value


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


class Loopback:
    """Subclasses give `answer(request) -> (status, headers, body)`. A body that is not bytes is sent as JSON."""

    def __init__(self):
        self.requests = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                outer.requests.append(request := Request(self.command, self.path, self.headers, body))
                status, headers, content = outer.answer(request)
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    for name, value in (headers | {"Content-Length": len(content)}).items():
                        self.send_header(name, value)
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_HEAD = respond

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def use_tls(self, folder):
        """Speak HTTPS under an authority of its own. Gives that authority's certificate."""
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        authority = "-subj /CN=company -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign"
        own = "-subj /CN=mirror -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key"
        own += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        for options in (authority, own):
            subprocess.run([*new, *options.split()], cwd=folder, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "own.pem", folder / "own.key")
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return folder / "ca.pem"

    def answer(self, request):
        return 200, {}, {}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
