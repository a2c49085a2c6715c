"""One browser and one viewer for all these tests."""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from selenium import webdriver

from edge_avloc.rig.settings import Endpoints
from tests.support import need
from tests.viewer import heads


@pytest.fixture(scope="package")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sockets")
    return Endpoints(*(f"ipc://{folder}/{name}" for name in ("publish", "control", "tap")))


@pytest.fixture(scope="package")
def played(tmp_path_factory, network):
    """played("single") is a rig of that kind, and the steps that the pipeline takes with it."""

    @functools.cache
    def play(kind, scene=heads.SCENE):
        rig, windows = heads.head(kind, tmp_path_factory.mktemp("head"), scene)
        return heads.changed(rig, network=network), heads.run(rig, windows)

    return play


def write_rig(folder, network):
    """One that shares nothing with the service's but its [network]."""
    settings = "".join(f'{key} = "{getattr(network, key)}"\n' for key in ("publish", "control", "tap"))
    (folder / "rig.toml").write_text(f"[microphones]\npositions_m = [[0, 0, 0]]\nchannels = [7]\n[network]\n{settings}")
    return folder / "rig.toml"


@contextmanager
def viewing(*options, **popen):
    """`edge-avloc view`. It hears Ctrl-C even if the tests run in the background."""
    command = [sys.executable, "-m", "edge_avloc", "view", "--port", "0", *options]
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed, **popen) as process:
        try:
            url, port, key = re.search(r"http://[\d.]+:(\d+)/\?key=(\w+)", process.stdout.readline()).group(0, 1, 2)
            yield SimpleNamespace(url=url, port=int(port), key=key, process=process)
        finally:
            process.terminate()


@pytest.fixture(scope="package")
def viewer(network, tmp_path_factory):
    """Started before any service."""
    with viewing("--rig", write_rig(tmp_path_factory.mktemp("view"), network)) as viewer:
        yield viewer


def open_chromium():
    need(shutil.which("chromium") and shutil.which("chromedriver"), "chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = "disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    for flag in ("headless", "disable-gpu", *quiet.split(), *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def set_screen(browser, name):
    width, height, zoom = {"phone": (390, 750, 3), "laptop": (1366, 700, 1)}[name]
    metrics = {"width": width, "height": height, "deviceScaleFactor": zoom, "mobile": name == "phone"}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


@pytest.fixture(scope="package")
def chromium():
    with open_chromium() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    set_screen(chromium, "laptop")
    chromium.get_log("browser")
    yield chromium
    chromium.get("about:blank")


@pytest.fixture
def no_other_service(tmp_path_factory, monkeypatch):
    """A new place for the private folder, with a name that is short enough for a socket's path."""
    folder = str(tmp_path_factory.mktemp("t"))
    monkeypatch.setattr("tempfile.tempdir", folder)
    monkeypatch.setenv("TMPDIR", folder)
