"""Helpers that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def need(available, what):
    """Skips the test without `what`, except in CI, where that is a failure."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def edge_avloc(*words, timeout=180, **options):
    """Runs the command line as a user does."""
    command = [sys.executable, "-m", "edge_avloc", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def assert_refused(result, *phrases):
    """One message, holding every phrase, and status 2."""
    assert result.returncode == 2, result.stderr
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    for phrase in phrases:
        assert phrase in result.stderr
