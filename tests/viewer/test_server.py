"""What `edge-avloc view` serves, and to whom."""

import http.client
import json
import signal
import socket
import time
from contextlib import closing
from urllib.parse import urlencode

import pytest

from tests.support import assert_refused, edge_avloc
from tests.viewer.conftest import viewing, write_rig
from tests.viewer.heads import service

PATIENCE_S = 30
WISH = json.dumps({"sizes": {"First camera": [1500, 1500], "From above": [-1, 1e99], "Other": [1, 1]}, "zoom": 1e9})


def get(port, path, host="localhost", address="127.0.0.1"):
    with closing(http.client.HTTPConnection(address, port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path, headers={"Host": host})
        answer = connection.getresponse()
        return answer.status, answer.read()


@pytest.mark.parametrize(
    ("host", "path", "status"),
    [
        ("localhost:8000", "/", 200),
        ("127.0.0.1", "/view.js", 200),
        ("127.0.0.1", "/../server.py", 404),
        ("127.0.0.1", "/state.json", 403),
        ("127.0.0.1", "/state.json?key=%C3%BC", 403),
        ("127.0.0.1", "/state.json?key=KEY", 200),
        ("127.0.0.1", "/state.json?key=KEY&wish=[", 400),
        ("robot.example", "/", 403),
        ("localhost.example:5572", "/state.json?key=KEY", 403),
        ("", "/", 403),
    ],
)
def test_only_the_pages_own_host_files_and_key_are_served(viewer, host, path, status):
    assert get(viewer.port, path.replace("KEY", viewer.key), host)[0] == status


def test_on_another_address_it_answers_to_any_name_but_only_to_its_own_key(network, viewer, tmp_path):
    with viewing("--rig", write_rig(tmp_path, network), "--host", "127.0.0.2") as other:
        assert other.url.startswith("http://127.0.0.2:")
        for key, status in ((other.key, 200), (viewer.key, 403)):
            assert get(other.port, f"/state.json?key={key}", "robot.local", "127.0.0.2")[0] == status


def test_ctrl_c_stops_the_viewer_cleanly_while_it_draws(played, network, tmp_path):
    rig, steps = played("stereo")
    with viewing("--rig", write_rig(tmp_path, network)) as viewer, service(rig, steps), socket.socket() as browser:
        path, deadline = "/state.json?" + urlencode({"key": viewer.key, "wish": WISH}), time.monotonic() + PATIENCE_S
        while "problem" in (state := json.loads(get(viewer.port, path)[1])):
            assert time.monotonic() < deadline
        assert [bool(panel["jpeg"]) for panel in state["panels"]] == [True, False, True, False]
        browser.connect(("127.0.0.1", viewer.port))
        browser.sendall(50 * f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert browser.recv(12) == b"HTTP/1.1 200"
        viewer.process.send_signal(signal.SIGINT)
        assert viewer.process.wait(PATIENCE_S) == 130


def test_view_refuses_a_port_that_it_cannot_have_and_a_rig_with_no_tap(network, tmp_path):
    path = write_rig(tmp_path, network)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70000):
            assert_refused(edge_avloc("view", "--rig", path, "--port", port), str(port), "--port")
    path.write_text(path.read_text().replace(f'"{network.tap}"', "false"))
    assert_refused(edge_avloc("view", "--rig", path, "--port", 0), "tap = false")
