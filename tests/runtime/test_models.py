"""Finding and fetching the models, against a loopback server."""

import functools
import hashlib
import http.server
import threading
from dataclasses import replace

import pytest

from edge_avloc.commands import models as command
from edge_avloc.runtime import models

WEIGHTS = b"not really a network"


@pytest.fixture
def model(tmp_path, monkeypatch):
    (tmp_path / "served").mkdir()
    (tmp_path / "served/net.onnx").write_bytes(WEIGHTS)
    monkeypatch.delenv(models.FOLDER_VARIABLE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/net.onnx"
        yield models.Model(url, hashlib.sha256(WEIGHTS).hexdigest(), "the stand-in")
        server.shutdown()


def test_a_model_is_downloaded_once_and_again_if_damaged(model, tmp_path):
    assert models.find(model) == [tmp_path / "cache/edge-avloc/net.onnx"]
    model.path.write_bytes(b"damaged")
    assert models.find(model)[0].read_bytes() == WEIGHTS
    (tmp_path / "served/net.onnx").unlink()
    assert models.find(model) == [model.path]


def test_failures_are_told_once_and_leave_no_file(model, caplog):
    wrong, missing = replace(model, sha256="0" * 64), replace(model, url=model.url + "x")
    assert models.find(wrong, missing) == [None, None]
    (record,) = caplog.records
    assert "checksum" in record.message and "the stand-in" in record.message and "edge-avloc models" in record.message
    assert not list(model.path.parent.iterdir())


def test_nothing_is_downloaded_when_a_folder_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setenv(models.FOLDER_VARIABLE, str(tmp_path / "mine"))
    assert models.find(model) == [None] and not (tmp_path / "mine").exists()
    monkeypatch.setenv(models.FOLDER_VARIABLE, str(tmp_path / "served"))
    assert models.find(model) == [tmp_path / "served/net.onnx"]


def test_the_command_fetches_what_it_can_and_says_what_it_cannot(model, monkeypatch, capsys):
    monkeypatch.setattr(models, "FACES", model)
    monkeypatch.setattr(models, "SPEECH", replace(model, url=model.url + "x"))
    assert command.main() == 1 and model.is_present()
    assert "copy it to this path" in capsys.readouterr().out
