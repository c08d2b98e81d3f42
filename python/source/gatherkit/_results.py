"""What the commands give: rows, and figures of them."""

from __future__ import annotations

import base64
import contextlib
import html
import json
import math
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._call import Ending, Progress, call, warn
from ._errors import Error, Failure, UsageError
from ._machine import Machine

# A notebook shows this many rows.
SHOWN_ROWS = 60
# The fields that say what was simulated, beside the varied keys that have a dot.
ORIGINS = ("machine", "settings", "noise", "counts", "placement", "L", "o", "g", "G", "O", "S")


class Figure:
    """A picture in SVG. A notebook shows it."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it to a file whose name ends in .svg."""
        if Path(path).suffix.lower() != ".svg":
            raise UsageError(f"a figure is SVG: name the file {Path(path).with_suffix('.svg')}")
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


class Results(list[dict[str, Any]]):
    """A command's rows, each with the fields of its JSON. `pandas.DataFrame(rows)` takes them."""

    header: dict[str, Any]
    """The JSON's fields beside the rows, such as the `latency_us` of `explain`."""
    text: str
    """What the command printed: its table, unless `format` asked for another form."""

    def __init__(self, document: Mapping[str, Any], text: str = "") -> None:
        super().__init__(document.get("rows", []))
        self.header = {key: value for key, value in document.items() if key != "rows"}
        self.text = text
        self._explained: dict[str, object] | None = None

    @property
    def machine(self) -> Machine:
        """The machine that was simulated, or that was fitted or imported."""
        if not self.header:
            return Machine.from_toml(self.text)
        if "machine" not in self.header:
            raise UsageError(f"the results of {self.header.get('command')} have no machine")
        return Machine.from_toml(
            self.header["machine"]["file"], name=self.header["machine"]["name"]
        )

    def to_json(self) -> str:
        """What --format json prints, with the rows as they are now."""
        return json.dumps({**self.header, "rows": self}, indent=2)

    def plot(self, **flags: object) -> Figure:
        """Their figure, with the keywords of `gatherkit.plot`. For `explain`, the timeline."""
        if self._explained is not None:
            return drawn("explain", "plot", [], self._explained | flags)
        return drawn("plot", "plot", [self], flags)

    def winners(self, **flags: object) -> Figure:
        """The map of the fastest algorithm by size and job."""
        return drawn("plot", "winners", [self], flags)

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        if not self:
            return f"<pre>{html.escape(self.text)}</pre>"
        filled = (key for row in self for key, value in row.items() if value is not None)
        columns = [key for key in dict.fromkeys(filled) if key != "key"]
        lines = [cells("th", columns)]
        lines += [cells("td", map(row.get, columns)) for row in self[:SHOWN_ROWS]]
        page = f"<table>{''.join(lines)}</table>"
        if len(self) > SHOWN_ROWS:
            page += f"<p>The first {SHOWN_ROWS} of {len(self):,} rows</p>"
        try:
            picture = base64.b64encode(self.plot().svg.encode()).decode()
        except UsageError:
            # Rows such as those of `verify` have no times to draw.
            return page
        return f'{page}<img alt="A plot of these rows" src="data:image/svg+xml;base64,{picture}">'


def cells(tag: str, values: Iterable[object]) -> str:
    def shown(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
        return "" if value is None else str(value)

    return "<tr>" + "".join(f"<{tag}>{html.escape(shown(it))}</{tag}>" for it in values) + "</tr>"


def results(ending: Ending) -> Results:
    """The rows of a command that succeeded. Otherwise its error is raised."""
    warn(ending.warnings)
    rows = Results(json.loads(ending.json or "{}"), ending.text)
    if ending.status == 0:
        return rows
    if ending.status == 2:
        raise UsageError(ending.message)
    if ending.status != 1:
        raise Error(f"internal error: {ending.message}")
    mistakes = [f"{row['algorithm']}: {row['error']}" for row in rows if row.get("error")]
    failure = Failure("\n".join([ending.message, *mistakes[:3]]))
    failure.results = rows
    raise failure


def loose(given: Iterable[Mapping[str, Any]]) -> Results:
    """Rows that were picked or joined, with the header that tells a plot what they differ in."""
    # pandas has NaN for a missing field, and floats for the other counts in its column.
    rows = [
        {
            key: int(value) if isinstance(value, float) and value.is_integer() else value
            for key, value in row.items()
            if not (isinstance(value, float) and math.isnan(value))
        }
        for row in given
    ]
    timed = [row for row in rows if "latency_us" in row]
    varied = {}
    for key in dict.fromkeys(key for row in timed for key in row):
        if key in ORIGINS or "." in key:
            values = (row.get(key) for row in timed)
            texts = dict.fromkeys(it if isinstance(it, str) else "" for it in values)
            if len(texts) > 1:
                varied[key] = {text: quantity(key, text) for text in texts if text}
    return Results({"format": 1, "varied": varied, "rows": rows})


def quantity(key: str, text: str) -> float | None:
    """The number that a varied value stands for, if any."""
    with contextlib.suppress(UsageError, KeyError):
        return Machine(set={key: text})[key]
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else None


def drawn(
    command: str,
    flag: str,
    sources: Iterable[object],
    flags: Mapping[str, object],
    progress: Progress = None,
) -> Figure:
    """The picture that `command` writes for `flag`. A source is a file, or rows."""
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for number, source in enumerate(sources, 1):
            if hasattr(source, "to_dict"):
                source = source.to_dict("records")
            if isinstance(source, list):
                rows = source if isinstance(source, Results) else loose(source)
                source = Path(folder, f"results {number}.json")
                source.write_text(rows.to_json(), encoding="utf-8")
            files.append(source)
        picture = Path(str(flags.get(flag) or Path(folder, "figure.svg")))
        results(call(command, files, {**flags, flag: picture}, progress))
        return Figure(picture.read_text(encoding="utf-8"))
