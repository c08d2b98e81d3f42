"""Algorithms written in Python."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from conftest import Command

import gatherkit as gk

LOGGOPS: dict[str, Any] = {"machine": "loggops", "ranks_per_node": 1}


@gk.algorithm
def ring(s: gk.Builder) -> None:
    p = s.ranks
    for step in range(p - 1):
        for rank in range(p):
            for piece in range(s.pieces):
                s.send(rank, (rank + 1) % p, (rank - step) % p, piece=piece)


@gk.algorithm
def doubling(s: gk.Builder) -> None:
    if s.ranks & (s.ranks - 1):
        raise gk.NotApplicable("it needs a power of two")
    for k in range(s.ranks.bit_length() - 1):
        for rank in range(s.ranks):
            first = rank >> k << k
            s.send(rank, rank ^ 1 << k, range(first, first + (1 << k)))


@gk.algorithm(collective="gather")
def by_node(s: gk.Builder) -> None:
    for node in {s.node(rank) for rank in range(s.ranks)}:
        members = [rank for rank in range(s.ranks) if s.node(rank) == node]
        leader = s.root if s.root in members else members[0]
        for rank in set(members) - {leader}:
            s.send(rank, leader, rank, step=0)
        if leader != s.root:
            s.send(leader, s.root, members, step=1)


def test_they_take_the_time_of_the_built_in_ones() -> None:
    both: list[Any] = [ring, "ring", doubling, "recursive-doubling"]
    rows = gk.compare(algorithms=both, nodes=[4, 16], sizes=[8, "1k"], **LOGGOPS)
    assert [row["algorithm"] for row in rows[:3]] == ["ring.py", "ring", "doubling"]
    for mine, built_in in zip(rows[::2], rows[1::2], strict=True):
        assert (mine["latency_us"], mine["messages"]) == (
            built_in["latency_us"],
            built_in["messages"],
        )


def test_sends_overlap_unless_each_waits_for_the_last() -> None:
    @gk.algorithm
    def waiting(s: gk.Builder) -> None:
        last: dict[int, int] = {}
        p = s.ranks
        for step in range(p - 1):
            for rank in range(p):
                last[rank] = s.send(rank, (rank + 1) % p, (rank - step) % p, after=last.get(rank))

    all_three: list[Any] = [ring, waiting, "ring"]
    rows = gk.compare(algorithms=all_three, machine="lumi", nodes=8, ranks_per_node=4, sizes="1k")
    eager, patient, built_in = (row["latency_us"] for row in rows)
    assert eager == pytest.approx(built_in / 3, rel=0.1)
    assert patient == pytest.approx(built_in, rel=0.01)


def test_they_are_proved_for_any_job() -> None:
    job: dict[str, Any] = {"nodes": 3, "ranks_per_node": 2, "counts": [5, 0, 9, 1, 64, 3]}
    rows = gk.verify(
        algorithms=[ring, ring(pieces=3), by_node], root=3, placement="round-robin", **job
    )
    assert {row["algorithm"]: row["ok"] for row in rows} == dict.fromkeys(
        ["by-node", "ring.py", "ring-pieces-3"], True
    )
    assert gk.compare(algorithm=doubling, nodes=3)[0]["skipped"] == "it needs a power of two"


def test_a_function_runs_once_for_each_job() -> None:
    jobs = []

    @gk.algorithm
    def counted(s: gk.Builder, note: str = "") -> None:
        jobs.append((s.ranks, note))
        ring.function(s)

    gk.compare(algorithm=counted(note="x"), nodes=[2, 3], sizes="8..1k", ranks_per_node=1)
    assert sorted(jobs) == [(2, "x"), (3, "x")]


@pytest.mark.parametrize("form", ["json", "msccl"])
def test_a_schedule_is_exported_for_the_command(command: Command, form: Any) -> None:
    schedule = ring.schedule(6)
    assert (len(schedule), schedule.ranks) == (30, 6)
    Path("ring").write_text(gk.export(algorithm=schedule, to=form))
    (mine,) = gk.compare(schedule=schedule, sizes="4k")
    assert (
        mine["latency_us"] == command("compare --schedule ring --sizes 4k")["rows"][0]["latency_us"]
    )


@pytest.mark.parametrize("ranks", [8, 6])
def test_a_schedule_runs_on_the_nodes_that_it_was_written_for(ranks: int) -> None:
    (row,) = gk.compare(algorithm=by_node.schedule(ranks, ranks_per_node=4), sizes=8)
    assert (row["nodes"], row["ranks"]) == (2, ranks) and row["latency_us"] > 0


def test_a_sweep_is_resumed_only_with_the_same_messages() -> None:
    gk.compare(algorithm=ring.schedule(4), output="rows.json")
    gk.compare(algorithm=ring.schedule(4), resume="rows.json")
    other = gk.algorithm(name="ring")(doubling.function)
    with pytest.raises(gk.UsageError, match="not a point of this sweep"):
        gk.compare(algorithm=other.schedule(4), resume="rows.json")
    with pytest.raises(gk.UsageError, match="may have changed"):
        gk.compare(algorithm=ring, nodes=4, resume="rows.json")


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda s: s.send(0, 1, 0), gk.UsageError, "on 3 ranks: .*block"),
        (lambda s: s.send(0, 1, 2), gk.UsageError, "rank 0 .*block 2"),
        (lambda s: s.send(0, -1, 0), gk.UsageError, "no rank -1"),
        (lambda s: s.send(0, 0, 0), gk.UsageError, "itself"),
        (lambda s: s.send(0, 1, range(4)), gk.UsageError, "no block 3"),
        (lambda s: s.send(0, 1, 0, piece=1), gk.UsageError, "no piece 1"),
        (lambda s: s.send(0, 1, 0, after=7), gk.UsageError, "waits for transfer 7"),
        (lambda s: s.send(0, 1, 0.5), TypeError, "float"),
        (lambda s: 1 // 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_mistake_is_an_exception(
    function: Callable[[gk.Builder], object], error: type[Exception], cause: str
) -> None:
    for call in (gk.compare, gk.verify, gk.tune):
        with pytest.raises(error, match=cause):
            call(algorithms=gk.algorithm(function), nodes=3, ranks_per_node=1)
