"""Machines in memory."""

import pickle
from pathlib import Path
from typing import Any

import networkx
import pytest

import gatherkit as gk


def latency(machine: gk.Machine | str, **keywords: Any) -> Any:
    rows = gk.compare(algorithm="ring", nodes=4, sizes="64k", machine=machine, **keywords)
    return rows[0]["latency_us"]


def test_a_changed_machine_is_the_one_that_set_gives() -> None:
    machine = gk.Machine("qsnet2")
    before = machine.copy()
    machine["bus.bandwidth"] = "300MB/s"
    assert machine["bus.bandwidth"] == 300e6 != before["bus.bandwidth"]
    assert latency(machine) == latency("qsnet2", set={"bus.bandwidth": "300MB/s"}) > latency(before)
    assert latency(pickle.loads(pickle.dumps(machine))) == latency(machine)
    rows = gk.compare(algorithm="ring", nodes=2, sizes=8, machine=[before, machine, before])
    names = ["qsnet2", "qsnet2 with bus.bandwidth=300MB/s", "qsnet2 #3"]
    assert [row["machine"] for row in rows] == names
    assert names[1] in gk.compare(algorithm="ring", nodes=2, machine=machine).plot().svg


def test_a_value_is_written_in_the_unit_in_which_it_is_read() -> None:
    machine = gk.Machine("qsnet2")
    machine["bus.bandwidth"] *= 2
    machine["nic.latency"] = 2e-6
    assert (machine["bus.bandwidth"], machine["nic.latency"]) == (1.8e9, 2e-6)
    assert "bus.bandwidth" in machine and "bus.colour" not in machine


def test_an_error_leaves_it_as_it_was() -> None:
    machine = gk.Machine("qsnet2")
    with pytest.raises(gk.UsageError, match="did you mean"):
        machine.set({"nic.gap": "9us", "bus.bandwith": "1GB/s"})
    assert (machine.name, machine.to_toml()) == ("qsnet2", gk.Machine().to_toml())
    with pytest.raises(gk.UsageError, match="neither a machine preset nor a file"):
        gk.Machine("qsnet")


def test_a_graph_is_the_topology_that_its_edge_list_is() -> None:
    Path("edges.txt").write_text("0 a\n1 a\n2 b\n3 b\na b 100MB/s 2us\n")
    listed = latency("qsnet2", set={"topology.kind": "graph", "topology.file": "edges.txt"})
    graph = networkx.Graph([(0, "a"), (1, "a"), (2, "b"), (3, "b")])
    unlimited = graph.copy()
    unlimited.add_edge("a", "b")
    graph.add_edge("a", "b", bandwidth="100 MB/s", latency="2 us")
    assert latency(gk.Machine(graph=graph)) == listed > latency(gk.Machine(graph=unlimited))

    machine = gk.Machine()
    machine.set_graph(networkx.convert_node_labels_to_integers(graph), nodes=[0, 2, 3, 5])
    assert latency(machine) == listed
    assert gk.Machine(graph=networkx.grid_2d_graph(2, 3)).nodes == 6


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (networkx.DiGraph([(0, 1)]), "both ways"),
        (networkx.empty_graph(2), "has no edge"),
        (networkx.Graph([(0, "a b"), (1, "a_b"), ("a b", "a_b")]), "would both be"),
        (networkx.Graph([(0, 1, {"bandwidth": 100})]), "neither a bandwidth"),
        (networkx.Graph([(0, 1), (2, 3)]), "path|connected"),
    ],
)
def test_a_senseless_graph_is_refused(graph: Any, cause: str) -> None:
    with pytest.raises(gk.UsageError, match=cause):
        gk.Machine(graph=graph)
