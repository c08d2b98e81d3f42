"""Machines that can be loaded and changed."""

from __future__ import annotations

import copy
import numbers
import os
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ._errors import UsageError
from ._flags import setting
from ._native import Model

# The names that an edge list takes for nodes, or for one NIC of a node.
NODE = re.compile(r"(node|n)?[0-9]+(/[0-9]+)?", re.IGNORECASE)


class Machine:
    """A machine in memory, which any function takes as its `machine`.

    `source` is a preset, a machine file or "loggops:L=2500,...". `graph` and `set` are
    applied as by the methods `set_graph` and `set`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] = "qsnet2",
        *,
        set: Mapping[str, object] | None = None,
        graph: Any = None,
        name: str | None = None,
    ) -> None:
        self._start(Model.load(os.fspath(source)), os.fspath(source), name)
        if graph is not None:
            self.set_graph(graph)
        if set:
            self.set(set)

    def _start(self, model: Model, source: str, name: str | None) -> None:
        self._model, self._source, self._name = model, source, name
        self._changes: dict[str, str] = {}

    @classmethod
    def from_toml(cls, text: str, *, name: str | None = None) -> Machine:
        """Reads the text of a machine file."""
        machine, model = cls.__new__(cls), Model.from_toml(text)
        machine._start(model, model.name(), name)
        return machine

    @property
    def name(self) -> str:
        """What results call it: the name that it was given, or its source and its changes."""
        changes = ", ".join(f"{key}={value}" for key, value in self._changes.items())
        return self._name or (f"{self._source} with {changes}" if changes else self._source)

    @property
    def nodes(self) -> int:
        """The nodes of a job that does not say."""
        return self._model.job()[0]

    @property
    def ranks_per_node(self) -> int:
        """The ranks on each node of a job that does not say."""
        return self._model.job()[1]

    def set(self, values: Mapping[str, object]) -> None:
        """Changes values together, as --set does. After an error it is as it was.

        Times and bandwidths have units, as in {"bus.bandwidth": "2GB/s"}. A plain number for one
        that it states already is in the unit in which that is read. None removes a key.
        """
        settings = {key: setting(value) for key, value in values.items()}
        for key, value in values.items():
            if isinstance(value, numbers.Real) and (unit := self._model.unit(key)):
                settings[key] += f" {unit}"
        self._model = self._model.changed(list(settings.items()))
        self._changes = self._changes | settings

    def __setitem__(self, key: str, value: object) -> None:
        """Changes one value."""
        self.set({key: value})

    def __getitem__(self, key: str) -> float:
        """A number that a network's file states, in seconds, bytes or bytes a second."""
        number = self._model.get(key)
        if number is None:
            raise KeyError(key)
        return number

    def __contains__(self, key: str) -> bool:
        """Whether it has a number under this key."""
        return self._model.get(key) is not None

    def set_graph(self, graph: Any, nodes: Iterable[Hashable] | None = None) -> None:
        """Makes an undirected networkx graph its topology.

        `nodes` lists the vertices that hold ranks, in order; the rest are switches. By default
        they are those named like 7, "n7" or "node7", or all of them if none is. An edge's
        attributes `bandwidth` and `latency`, with units, replace the machine's for that link.
        """
        if graph.is_directed():
            raise UsageError("links carry both ways: give the graph's to_undirected()")
        for vertex, degree in graph.degree():
            if degree == 0:
                raise UsageError(f"vertex {vertex!r} has no edge")
        names = vertex_names(list(graph), nodes)
        lines = (
            f"{names[one]} {names[other]} {cable.get('bandwidth', '')} {cable.get('latency', '')}"
            for one, other, cable in graph.edges(data=True)
        )
        edges = "".join(" ".join(line.split()) + "\n" for line in lines)
        self._model = self._model.changed([("topology.kind", "graph"), ("topology.edges", edges)])
        self._changes = self._changes | {"topology.kind": "graph"}

    def copy(self) -> Machine:
        """A machine that can be changed without changing this one."""
        return copy.copy(self)

    def to_toml(self) -> str:
        """Its machine file."""
        return self._model.to_toml()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes its machine file, which the command's --machine takes."""
        self._model.save(path)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": self.to_toml()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_model": Model.from_toml(state["_model"])}

    def __repr__(self) -> str:
        return f"<Machine {self.name}>"


def vertex_names(vertices: list[Hashable], nodes: Iterable[Hashable] | None) -> dict[Hashable, str]:
    """A name in an edge list for each vertex."""
    names = {it: str(it) for it in vertices if nodes is None and NODE.fullmatch(str(it))}
    if not names:
        listed = vertices if nodes is None else list(nodes)
        names = {vertex: f"n{number}" for number, vertex in enumerate(listed)}
        if len(names) < len(listed) or not names.keys() <= set(vertices):
            raise UsageError("`nodes` must list vertices of the graph, each once")
    for vertex in vertices:
        plain = re.sub(r"\W+", "_", str(vertex)).strip("_")
        is_safe = plain[:1].isalpha() and not NODE.fullmatch(plain)
        names.setdefault(vertex, plain if is_safe else f"s{plain}")
    owners: dict[str, Hashable] = {}
    for vertex, name in names.items():
        owner = owners.setdefault(re.sub(r"^(node|n)(?=[0-9])", "", name.lower()), vertex)
        if owner != vertex:
            raise UsageError(f"vertices {owner!r} and {vertex!r} would both be `{name}`")
    return names
