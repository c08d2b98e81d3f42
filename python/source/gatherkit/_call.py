"""One command, run to its end."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from . import _flags
from ._algorithm import Algorithm
from ._errors import GatherkitWarning, NotApplicable, UsageError
from ._machine import Machine
from ._native import Call, Model, Schedule

Progress = bool | Callable[[int, int], object] | None


class Ending(NamedTuple):
    status: int
    message: str
    text: str
    json: str | None
    warnings: list[str]


def call(
    command: str, files: Iterable[object], keywords: Mapping[str, object], progress: Progress
) -> Ending:
    given = _flags.named(command, keywords)
    machines, own = take_machines(given), take_algorithms(given)
    functions = [it for it in own if isinstance(it, Algorithm)]
    schedules = [it for it in own if isinstance(it, Schedule)]
    if functions and given.get("resume"):
        raise UsageError("a function may have changed since: resume with its schedule(ranks)")
    if schedules:
        fit_job(given, schedules[0])

    def make(index: int, nodes: list[int], root: int) -> Schedule | str:
        try:
            return functions[index]._schedule(nodes, root)
        except NotApplicable as reason:
            return str(reason) or "it does not apply"

    line, bar = _flags.command_line(command, files, given), Bar(progress)
    running = Call(line, machines, schedules, [function._named() for function in functions])
    try:
        while (ending := running.wait(0.02)) is None:
            running.answer(make)
            bar.show(running.progress())
        bar.show(running.progress())
    except BaseException:
        running.stop()
        # Long enough for a sweep to save its rows.
        running.wait(2)
        raise
    finally:
        bar.clear()
    return Ending(*ending)


def take_machines(given: dict[str, object]) -> list[tuple[str, Model]]:
    """Replaces each `Machine` by a name of its own."""
    if "machine" not in given:
        return []
    values, held = _flags.several(given["machine"]), []
    for index, machine in enumerate(values):
        if isinstance(machine, Machine):
            name = machine.name if machine.name not in values else f"{machine.name} #{index + 1}"
            values[index] = name
            held.append((name, machine._model))
    given["machine"] = values
    return held


def take_algorithms(given: dict[str, object]) -> list[Algorithm | Schedule]:
    """Replaces each algorithm written in Python by its name."""
    own: dict[str, Algorithm | Schedule] = {}
    files: list[object] = []
    names: list[object] = []
    for keyword in ("algorithm", "schedule"):
        for value in _flags.several(given[keyword]) if keyword in given else []:
            if isinstance(value, Algorithm | Schedule):
                if own.setdefault(value.name, value) is not value:
                    raise UsageError(f"two algorithms are named `{value.name}`")
                names.append(value.name)
            elif callable(value):
                raise TypeError(f"{value!r} needs the decorator gatherkit.algorithm")
            elif keyword == "schedule":
                files.append(value)
            else:
                names.append(value)
    given.update({key: it for key, it in [("algorithm", names), ("schedule", files)] if it})
    if own and not files:
        given.pop("schedule", None)
    return list(own.values())


def fit_job(given: dict[str, object], schedule: Schedule) -> None:
    """Takes from a schedule what the keywords leave open, as --schedule does from a file."""
    given.setdefault("root", schedule.root)
    each, nodes = given.get("ranks_per_node", schedule.ranks_per_node), given.get("nodes")
    if "placement" in given or not isinstance(each, int):
        return
    if isinstance(nodes, int) and nodes > 0:
        given.setdefault("ranks_per_node", max(schedule.ranks // nodes, 1))
    elif nodes is None and "ranks_per_node" not in given and schedule.ranks % each:
        given["placement"] = [rank // each for rank in range(schedule.ranks)]
    elif nodes is None:
        given.update(ranks_per_node=each, nodes=max(schedule.ranks // max(each, 1), 1))


def warn(messages: Iterable[str]) -> None:
    """Warns from the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, GatherkitWarning, stacklevel=level)


class Bar:
    """Progress, for a function or on standard error."""

    def __init__(self, progress: Progress) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.progress = is_watched if progress is None else progress
        self.started = time.monotonic()
        self.state: tuple[str, int, int] | None = None
        self.line = ""

    def show(self, state: tuple[str, int, int] | None) -> None:
        seconds = time.monotonic() - self.started
        if callable(self.progress):
            if state and state != self.state:
                self.progress(*state[1:])
        elif self.progress and seconds > 0.5:
            what, done, total = state or ("working", 0, 0)
            filled = "#" * (30 * min(done, total) // max(total, 1))
            steps = f" [{filled:30}] {done}/{total}" if total else ""
            self.draw(f"{what}{steps} {seconds:.0f} s")
        self.state = state

    def draw(self, line: str) -> None:
        if line != self.line:
            print(
                f"\r{line:{len(self.line)}}", end="" if line else "\r", file=sys.stderr, flush=True
            )
            self.line = line

    def clear(self) -> None:
        self.draw("")
