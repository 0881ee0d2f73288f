import json
import signal
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from gesturetorch.data import write_image
from gesturetorch.data.masks import is_corrected
from tests.real_photos import load_photos


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_serves_on_loopback_and_saves_before_it_stops(tmp_path, photos):
    write_image(tmp_path / "in/sub/d.bmp", load_photos()["subhi-00215"][0])
    command = [sys.executable, "-c", "from gesturetorch.cli import main; main()"]
    command += ["annotate", "in", "--port", "0", "--no-browser", "--hand"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            opener = build_opener(ProxyHandler({}))
            with opener.open(f"{address}photos/3") as response:
                body = json.dumps({"revision": json.load(response)["revision"]}).encode()
            accept = Request(
                f"{address}photos/3/accept", body, {"Content-Type": "application/json"}
            )
            with opener.open(accept) as response:
                assert json.load(response)["status"] == "accepted"
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert is_corrected(tmp_path / "in-annotations/masks/sub/d.png")


def test_bad_usage(cli, photos):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("annotate in --port", taken.getsockname()[1])
    assert (run.status, "choose another with --port" in run.err) == (2, True)
    assert "--worst needs --files" in cli("annotate in --worst 5").err
    assert "two purposes" in cli("annotate in --masks m --seeds m").err
