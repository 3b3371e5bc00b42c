"""Starts llama.cpp's server on loopback."""

import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serve(program: Path, flags: list[object]) -> Iterator[str]:
    """Yields the server's address once its model is loaded."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(word) for word in [program, "--host", "127.0.0.1", "--port", port, *flags]]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            for _ in range(600):
                try:
                    urllib.request.urlopen(f"{url}/health").close()
                    break
                except OSError:
                    if process.poll() is not None:
                        raise SystemExit(f"the server did not start: {command}") from None
                    time.sleep(0.1)
            else:
                raise SystemExit(f"the server was not ready in a minute: {command}")
            yield url
        finally:
            process.kill()
