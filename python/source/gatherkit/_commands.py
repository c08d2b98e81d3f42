"""A function for each command.

Each names its commonest keywords, and takes every other flag of the command as one too. A list
repeats a flag or joins its values, a mapping gives KEY=VALUE, and True gives the bare flag.
"""

import inspect
import json
import os
import subprocess
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from . import _flags
from ._algorithm import Algorithm
from ._call import Ending, Progress, call
from ._machine import Machine
from ._native import Schedule
from ._results import Figure, Results, drawn, results

File = str | os.PathLike[str]
Collective = Literal["gather", "allgather"]
AnyAlgorithm = str | Algorithm | Schedule
Algorithms = AnyAlgorithm | Iterable[AnyAlgorithm]
Numbers = int | str | Iterable[int | str]
Settings = Mapping[str, object] | Iterable[str]

Function = TypeVar("Function", bound=Callable[..., object])


def command(function: Function) -> Function:
    """Ends a function's docstring with the help of its command's flags."""
    function.__doc__ = (inspect.getdoc(function) or "") + _flags.described(function.__name__)
    return function


def run(command: str, /, *files: File, progress: Progress = None, **flags: object) -> Results:
    """Runs any command, as in run("list") or run("machine import", "topology.conf").

    The interpreter is free meanwhile, and Ctrl-C stops the work. `progress` is True, False, or a
    function of the steps done and of all steps; by default a terminal or a notebook shows a bar.
    """
    return results(call(command, files, flags, progress))


def run_with(name: str, arguments: dict[str, Any]) -> Results:
    """Runs a command with a function's own arguments."""
    keywords = dict(arguments)
    files, flags = keywords.pop("files", ()), keywords.pop("flags")
    return run(name, *files, **keywords, **flags)


@command
def compare(
    *,
    collective: Collective | None = None,
    algorithms: Algorithms | None = None,
    sizes: Numbers | None = None,
    nodes: Numbers | None = None,
    ranks_per_node: int | None = None,
    machine: File | Machine | Iterable[File | Machine] | None = None,
    set: Settings | None = None,
    vary: Settings | None = None,
    noise: str | None = None,
    runs: int | None = None,
    repeat: int | None = None,
    progress: Progress = None,
    **flags: object,
) -> Results:
    """Simulates algorithms side by side. Each row has a `latency_us`, or says why it has none."""
    return run_with("compare", locals())


@command
def verify(
    *,
    collective: Collective | None = None,
    algorithms: Algorithms | None = None,
    sizes: Numbers | None = None,
    nodes: Numbers | None = None,
    ranks_per_node: int | None = None,
    machine: File | Machine | None = None,
    progress: Progress = None,
    **flags: object,
) -> Results:
    """Proves schedules correct, and raises `Failure` if one is not."""
    return run_with("verify", locals())


@command
def explain(
    *,
    collective: Collective | None = None,
    algorithm: AnyAlgorithm | None = None,
    sizes: int | str | None = None,
    nodes: int | None = None,
    ranks_per_node: int | None = None,
    machine: File | Machine | None = None,
    set: Settings | None = None,
    noise: str | None = None,
    progress: Progress = None,
    **flags: object,
) -> Results:
    """Shows where the time of one run went: a row for each cause, and the rest in `header`."""
    rows = run_with("explain", locals())
    job = dict(collective=collective, algorithm=algorithm, sizes=sizes, nodes=nodes, noise=noise)
    # The timeline is drawn on demand, by when the caller may have changed the machine.
    kept = {key: value for key, value in flags.items() if key not in ("plot", "trace")}
    rows._explained = {**job, **kept, "ranks_per_node": ranks_per_node, "machine": rows.machine}
    return rows


@command
def tune(
    *,
    collective: Collective | None = None,
    algorithms: Algorithms | None = None,
    sizes: Numbers | None = None,
    nodes: Numbers | None = None,
    ranks_per_node: int | None = None,
    machine: File | Machine | None = None,
    set: Settings | None = None,
    table: File | None = None,
    progress: Progress = None,
    **flags: object,
) -> Results:
    """Searches for the fastest algorithm at each size. With `export`, `text` has the rules."""
    return run_with("tune", locals())


@command
def synthesize(
    *,
    collective: Collective | None = None,
    sizes: Numbers | None = None,
    nodes: Numbers | None = None,
    ranks_per_node: int | None = None,
    machine: File | Machine | None = None,
    set: Settings | None = None,
    save: File | None = None,
    progress: Progress = None,
    **flags: object,
) -> Results:
    """Makes a schedule for the machine and the job. `save` keeps it, for `schedule`."""
    return run_with("synthesize", locals())


@command
def export(
    *,
    to: Literal["json", "msccl", "goal"],
    algorithm: AnyAlgorithm | None = None,
    nodes: int | None = None,
    ranks_per_node: int | None = None,
    **flags: object,
) -> str:
    """One schedule as the text of a file."""
    return run_with("export", locals()).text


@command
def calibrate(*files: File, progress: Progress = None, **flags: object) -> Results:
    """Fits a machine to benchmark output. The rows are its residuals, and `machine` is the fit."""
    return run_with("calibrate", locals())


@command
def validate(
    *files: File,
    machine: File | Machine | None = None,
    set: Settings | None = None,
    progress: Progress = None,
    **flags: object,
) -> Results:
    """Predicts a table of measured times. The scores are in `header["summary"]`."""
    return run_with("validate", locals())


@command
def plot(*sources: list[dict[str, Any]] | File, **flags: object) -> Figure:
    """Draws results, some of their rows, a DataFrame of them or a file. Several are overlaid."""
    return drawn("plot", "plot", sources, flags)


@command
def bench(**flags: object) -> Results:
    """Times real collectives, in a process of its own: that pins and keeps busy its threads."""
    from .__main__ import PROGRAM

    line = _flags.command_line("bench", [], _flags.named("bench", {**flags, "format": "json"}))
    done = subprocess.run(PROGRAM + line, capture_output=True, encoding="utf-8", check=False)
    message = done.stderr.partition("error: ")[2].split("\n\n")[0].strip() or done.stderr
    remarks = json.loads(done.stdout or "{}").get("warnings", [])
    return results(Ending(done.returncode, message, done.stdout, done.stdout, remarks))
