"""Algorithms written in Python."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import overload

from ._errors import UsageError
from ._native import Builder, Call, Schedule


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Algorithm:
    """A function that writes a schedule for any job. `algorithm` makes one."""

    function: Callable[..., object]
    title: str
    collective: str
    pieces: int
    parameters: Mapping[str, object] = dataclasses.field(default_factory=dict)

    def __call__(self, **parameters: object) -> Algorithm:
        """The same with these keywords for its function, or with other `pieces`."""
        return dataclasses.replace(self, parameters={**self.parameters, **parameters})

    @property
    def name(self) -> str:
        """Its name in results. It ends in ".py" if a built-in algorithm has the same."""
        return self._named().name

    def schedule(self, ranks: int, *, root: int = 0, ranks_per_node: int = 1) -> Schedule:
        """Its table of messages for one job, checked to deliver every block."""
        if ranks_per_node < 1 or not 0 <= root < ranks <= 1 << 24:
            raise UsageError(f"no job has {ranks} ranks, {ranks_per_node} to a node, root {root}")
        return self._schedule([rank // ranks_per_node for rank in range(ranks)], root)

    def _schedule(self, nodes: Sequence[int], root: int) -> Schedule:
        keywords = dict(self.parameters)
        pieces = keywords.pop("pieces", self.pieces)
        if not isinstance(pieces, int) or not 0 < pieces < 1 << 32:
            raise UsageError(f"`pieces` is {pieces!r}: expected a whole number from 1 up")
        builder = Builder(self.name, self.collective, nodes, root, pieces)
        self.function(builder, **keywords)
        try:
            return builder._build()
        except UsageError as error:
            raise UsageError(f"`{self.name}` on {len(nodes)} ranks: {error}") from None

    def _named(self) -> Schedule:
        """A schedule for one rank, which has only its name and its collective."""

        def named(name: str) -> Schedule:
            return Builder(name, self.collective, [0], 0, 1)._build()

        given = "".join(f"-{key}-{value}" for key, value in self.parameters.items())
        plain = named(self.title + given)
        return named(plain.name + ".py") if Call.is_builtin(plain.name) else plain

    def __repr__(self) -> str:
        return f"<Algorithm {self.name}>"


@overload
def algorithm(function: Callable[..., object], /) -> Algorithm: ...
@overload
def algorithm(
    *, collective: str = ..., pieces: int = ..., name: str | None = ...
) -> Callable[[Callable[..., object]], Algorithm]: ...
def algorithm(
    function: Callable[..., object] | None = None,
    /,
    *,
    collective: str = "allgather",
    pieces: int = 1,
    name: str | None = None,
) -> Algorithm | Callable[[Callable[..., object]], Algorithm]:
    """Makes a function into an algorithm, which goes wherever an algorithm's name does.

    The function gets a `Builder`, and calls its `send` for every message of every rank:

        @gk.algorithm
        def ring(s):
            p = s.ranks
            for step in range(p - 1):
                for rank in range(p):
                    s.send(rank, (rank + 1) % p, (rank - step) % p)

    It runs once for each job, whatever the sizes. `pieces` cuts each block, for pipelines.
    """
    if function is None:
        return functools.partial(algorithm, collective=collective, pieces=pieces, name=name)
    return Algorithm(function, name or getattr(function, "__name__", "mine"), collective, pieces)
