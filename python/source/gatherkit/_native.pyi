from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import SupportsIndex, final

from typing_extensions import Self

__all__ = ["VERSION", "Builder", "Call", "Model", "Schedule", "flags", "main"]

VERSION: str

def main(program: Sequence[str], arguments: Sequence[str]) -> int: ...
def flags(command: Sequence[str]) -> str | None: ...

@final
class Model:
    @staticmethod
    def load(name: str) -> Model: ...
    @staticmethod
    def from_toml(text: str) -> Model: ...
    def changed(self, settings: Sequence[tuple[str, str]]) -> Model: ...
    def name(self) -> str: ...
    def job(self) -> tuple[int, int]: ...
    def get(self, key: str) -> float | None: ...
    def unit(self, key: str) -> str | None: ...
    def to_toml(self) -> str: ...
    def save(self, path: str | PathLike[str]) -> None: ...

@final
class Builder:
    """What an algorithm's function writes its messages to."""

    def __new__(
        cls, name: str, collective: str, nodes: Sequence[int], root: int, pieces: int
    ) -> Self: ...
    @property
    def ranks(self) -> int:
        """How many ranks there are. Rank r starts with block r."""

    @property
    def root(self) -> int:
        """The rank at which a gather ends."""

    @property
    def pieces(self) -> int:
        """Into how many pieces each block is cut."""

    def node(self, rank: SupportsIndex) -> int:
        """The number of the node that `rank` is on."""

    def send(
        self,
        source: SupportsIndex,
        target: SupportsIndex,
        blocks: SupportsIndex | Iterable[SupportsIndex],
        *,
        piece: SupportsIndex | None = None,
        step: SupportsIndex | None = None,
        after: int | Iterable[int] | None = None,
    ) -> int:
        """Sends one message from rank `source` to rank `target`, and returns its number."""

    def _build(self) -> Schedule: ...

@final
class Schedule:
    """An algorithm for one number of ranks, as a checked table of messages."""

    @property
    def name(self) -> str: ...
    @property
    def collective(self) -> str: ...
    @property
    def ranks(self) -> int: ...
    @property
    def ranks_per_node(self) -> int: ...
    @property
    def root(self) -> int | None: ...
    def __len__(self) -> int: ...

@final
class Call:
    def __new__(
        cls,
        arguments: Sequence[str],
        machines: Sequence[tuple[str, Model]],
        schedules: Sequence[Schedule],
        functions: Sequence[Schedule],
    ) -> Self: ...
    @staticmethod
    def is_builtin(name: str) -> bool: ...
    def answer(self, make: Callable[[int, list[int], int], Schedule | str]) -> None: ...
    def wait(self, seconds: float) -> tuple[int, str, str, str | None, list[str]] | None: ...
    def progress(self) -> tuple[str, int, int] | None: ...
    def stop(self) -> None: ...
