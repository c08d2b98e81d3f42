"""Progress, other threads, and Ctrl-C."""

import json
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import gatherkit as gk

# Hours of work.
LONG: dict[str, Any] = {"algorithm": "ring", "sizes": 8, "max_messages": 1e15}


def comes_to_rest() -> bool:
    """Whether this process stops using the CPU."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.3)
        if time.process_time() - used < 0.002:
            return True
    return False


@pytest.fixture(autouse=True)
def ctrl_c() -> None:
    # A process that a shell starts in the background ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("compare", {"repeat": 1_000_000, "nodes": 64}),
        ("compare", {"repeat": 1_000_000, "nodes": 64, "machine": "loggops"}),
        ("verify", {"nodes": 20_000, "machine": "loggops"}),
    ],
)
def test_ctrl_c_ends_the_work(function: str, keywords: dict[str, Any]) -> None:
    with pytest.raises(KeyboardInterrupt):
        # That thread can only run if the call has released the interpreter.
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        getattr(gk, function)(**LONG, **keywords)
    assert comes_to_rest()
    assert gk.compare(**LONG, nodes=2)[0]["latency_us"] > 0


def test_an_interrupted_sweep_keeps_its_rows(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RAYON_NUM_THREADS", "2")

    def interrupt(done: int, total: int) -> None:
        if done == 1:
            raise KeyboardInterrupt

    job: dict[str, Any] = {"nodes": [1, 20_000], "machine": "loggops"}
    with pytest.raises(KeyboardInterrupt):
        gk.compare(**LONG, **job, output="rows.json", progress=interrupt)
    assert comes_to_rest()
    assert [row["nodes"] for row in json.loads(Path("rows.json").read_text())["rows"]] == [1]


def test_progress_comes_to_its_end() -> None:
    steps = []
    gk.compare(algorithm="ring", nodes=[2, 4], progress=lambda *step: steps.append(step))
    assert steps[-1] == (6, 6)


def latency(nodes: int) -> Any:
    return gk.compare(algorithm="ring", sizes=8, nodes=nodes)[0]["latency_us"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_calls_run_on_threads_and_after_a_fork() -> None:
    alone = [latency(nodes) for nodes in range(2, 6)]
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(latency, range(2, 6))) == alone
    assert comes_to_rest()
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map(latency, range(2, 6)) == alone
