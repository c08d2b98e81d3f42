"""The tests run against the installed package, each in an empty folder."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

Command = Callable[[str], dict[str, Any]]
SCRIPT = Path(sys.executable).with_name("gatherkit")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GATHERKIT_TUNING", raising=False)


@pytest.fixture
def command() -> Command:
    """Runs the wheel's own command, and gives its JSON."""

    def run(line: str) -> dict[str, Any]:
        words = [str(SCRIPT), *line.split(), "--format", "json"]
        document: dict[str, Any] = json.loads(subprocess.check_output(words))
        return document

    return run
