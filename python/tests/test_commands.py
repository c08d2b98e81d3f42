"""The functions give what the commands give."""

import inspect
import pickle
import subprocess
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas
import pytest
from conftest import SCRIPT, Command

import gatherkit as gk

JOB: dict[str, Any] = {"collective": "allgather", "nodes": 4, "ranks_per_node": 2}
LINE = "--collective allgather --nodes 4 --ranks-per-node 2"


@pytest.mark.parametrize(
    ("function", "keywords", "flags"),
    [
        (
            "compare",
            {"algorithms": ["ring", "bruck:radix=3"], "sizes": [8, "64KiB"], "in_place": True},
            "--algorithm ring --algorithm bruck:radix=3 --sizes 8,64KiB --in-place",
        ),
        (
            "compare",
            {
                "algorithm": "bruck",
                "machine": ["qsnet2", "lumi"],
                "set": {"nic.gap": "1us"},
                "vary": {"algorithm.radix": range(2, 4)},
                "noise": "late=3us",
                "runs": 3,
                "repeat": 2,
                "counts": (4, 0, 4, 9, 1, 1, 1, 1),
                "max_messages": 1e6,
            },
            "--algorithm bruck --machine qsnet2 --machine lumi --set nic.gap=1us "
            "--vary algorithm.radix=2,3 --noise late=3us --runs 3 --repeat 2 "
            "--counts 4,0,4,9,1,1,1,1",
        ),
        ("verify", {"sizes": 8}, "--sizes 8"),
        ("explain", {"algorithm": "ring"}, "--algorithm ring"),
        ("tune", {"sizes": 8, "budget": 2000}, "--sizes 8 --budget 2000"),
        ("synthesize", {"sizes": "4k"}, "--sizes 4k"),
    ],
)
def test_rows_equal_the_commands(
    command: Command, function: str, keywords: dict[str, Any], flags: str
) -> None:
    rows = getattr(gk, function)(**JOB, **keywords)
    assert rows and rows == command(f"{function} {LINE} {flags}")["rows"]


@pytest.mark.filterwarnings("ignore::gatherkit.GatherkitWarning")
def test_a_machine_is_calibrated_and_validated(command: Command) -> None:
    lines = (f"{1 << n} {2 + (1 << n) / 1e4:.3f}\n" for n in range(0, 21, 2))
    Path("-osu.txt").write_text(
        "# OSU MPI Latency Test v7.3\n# Size Latency (us)\n" + "".join(lines)
    )
    fit = gk.calibrate(Path("-osu.txt"))
    printed = command("calibrate ./-osu.txt")["rows"]
    assert [row["predicted_us"] for row in fit] == [row["predicted_us"] for row in printed]
    fit.machine.save("fit.toml")
    Path("times.csv").write_text(
        "collective,algorithm,nodes,bytes,measured_us\ngather,linear,2,8,2"
    )
    row, own = gk.validate("times.csv", machine=fit.machine)[0], "times.csv --machine fit.toml"
    printed = command(f"validate {own}")["rows"]
    assert row["predicted_us"] == printed[0]["predicted_us"] == pytest.approx(2, rel=0.3)
    assert printed[0]["machine"] == "fit.toml"


def test_every_function_has_a_command_with_its_keywords() -> None:
    for name in ["compare", "verify", "explain", "tune", "synthesize", "export", "validate"]:
        function = getattr(gk, name)
        for keyword in inspect.signature(function).parameters.keys() - {
            "files",
            "flags",
            "progress",
        }:
            listed = [f"\n    {it}: " in function.__doc__ for it in (keyword, keyword[:-1])]
            assert any(listed), (name, keyword)


def test_rows_go_into_pandas_and_a_notebook() -> None:
    name = "<script>&"
    rows = gk.compare(**JOB, algorithms=["ring", "bruck"], machine=gk.Machine(name=name))
    frame = pandas.DataFrame(rows)
    assert frame.pivot(index="bytes", columns="algorithm", values="latency_us").shape == (3, 2)
    assert gk.compare(**JOB, algorithm="ring", sizes=frame["bytes"].unique())[0]["bytes"] == 8
    page = rows._repr_html_()
    assert page.count("<tr>") == 7 and "<img" in page and name not in page
    assert "<img" not in gk.verify(**JOB, algorithm="ring")._repr_html_()
    assert "(lower bound)" in str(rows)
    assert "\\begin{tabular}" in gk.compare(**JOB, sizes=8, format="latex").text
    copy = pickle.loads(pickle.dumps(rows))
    assert (copy, copy.header) == (rows, rows.header)


def test_figures() -> None:
    rows = gk.compare(**JOB, algorithms=["ring", "bruck"])
    rows.plot(width="column", x_range=(8, "1k"), title="Mine").save("mine.svg")
    assert "Mine" in ElementTree.parse("mine.svg").getroot().itertext()
    assert "bruck" in rows.winners().svg
    assert "bruck" not in gk.plot([row for row in rows if row["algorithm"] == "ring"]).svg
    assert "second" in gk.plot(rows, rows, labels=["first", "second"]).svg
    assert "rank 7" in gk.explain(**JOB, algorithm="ring").plot().svg
    with pytest.raises(gk.UsageError, match="SVG"):
        rows.plot().save("mine.pdf")


def test_picked_and_joined_rows_keep_what_they_differ_in() -> None:
    buses = {"bus.bandwidth": ["2GB/s", "450MB/s", "900MB/s"]}
    rows = gk.compare(**JOB, algorithm="ring", sizes="4k", vary=buses)
    assert gk.plot(list(rows), title="").svg == rows.plot(title="").svg
    machines = gk.compare(**JOB, algorithm="ring", machine=["qsnet2", "lumi"])
    assert gk.plot(machines[:], title="").svg == machines.plot(title="").svg

    quiet = gk.compare(**JOB, algorithm="ring")
    noisy = gk.compare(**JOB, algorithm="ring", noise="late=5us", runs=6)
    svg = gk.plot(pandas.DataFrame(quiet + noisy)).svg
    assert svg.count('class="panel"') == 2 and "6 runs" in svg


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"algorithm": "rnig"}, "--algorithm=rnig"),
        ({"nodes": -1}, "--nodes=-1"),
        ({"nodes": 10**30}, f"--nodes={10**30}"),
        ({"sizes": 1.5}, "--sizes=1.5"),
        ({"machine": "--help"}, "--machine=--help"),
        ({"set": {"bus.bandwidth": 5}}, "--set=bus.bandwidth=5"),
        ({"runs": 5}, "--runs=5"),
    ],
)
def test_errors_have_the_commands_messages(keywords: dict[str, Any], flags: str) -> None:
    done = subprocess.run([SCRIPT, "compare", flags], capture_output=True, text=True)
    with pytest.raises(gk.UsageError) as raised:
        gk.compare(**keywords)
    assert done.returncode == 2 and done.stderr.startswith(f"error: {raised.value}\n")


def test_keywords_are_checked() -> None:
    with pytest.raises(TypeError, match="did you mean `nodes`"):
        gk.compare(nodez=4)
    with pytest.raises(TypeError, match="twice"):
        gk.compare(algorithm="ring", algorithms=["bruck"])
    for keyword in ["sizes", "algorithms", "machine"]:
        empty: dict[str, Any] = {keyword: []}
        with pytest.raises(gk.UsageError, match="is empty"):
            gk.compare(**empty)
    noises: Any = ["asci-q", "timer-tick"]
    with pytest.raises(gk.UsageError, match="one noise"):
        gk.compare(nodes=2, noise=noises)
    with pytest.raises(gk.UsageError, match="unrecognized subcommand"):
        gk.run("compair")


def test_warnings_come_from_the_callers_line(capfd: pytest.CaptureFixture[str]) -> None:
    with pytest.warns(gk.GatherkitWarning, match="past a limit") as warned:
        gk.compare(nodes=[2, 64], algorithm="ring", sizes=8, max_messages=1000)
    assert warned[0].filename == __file__
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore::gatherkit.GatherkitWarning")
def test_bench_starts_its_ranks() -> None:
    (row,) = gk.bench(
        backend="tcp", collective="gather", sizes=8, iterations=3, warmup=1, no_pin=True
    )
    assert (row["ranks"], row["backend"]) == (2, "tcp") and row["latency_us"] > 0
    with pytest.raises(gk.UsageError, match=r"^0 ranks"):
        gk.bench(ranks=0)
