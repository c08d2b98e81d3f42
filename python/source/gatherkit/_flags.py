"""Keywords as the command's flags. The command says which it has, so none is listed here."""

import difflib
import functools
import json
import os
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from . import _native
from ._errors import UsageError


@dataclass(frozen=True)
class Flag:
    id: str
    long: str | None
    repeats: bool
    is_range: bool
    help: str

    @property
    def keyword(self) -> str:
        return (self.long or self.id).replace("-", "_")

    def words(self, value: object) -> list[str]:
        if value is None or value is False:
            return []
        if value is True:
            return [f"--{self.long}"]
        if isinstance(value, Mapping):
            values = [f"{key}={setting(each)}" for key, each in value.items()]
        else:
            values = [text(each) for each in several(value)]
            # Leaving the flag out would quietly give its default.
            if not values:
                raise UsageError(f"`{self.keyword}` is empty")
            # Joined by commas, they would quietly be one noise that is their sum.
            if self.long == "noise" and len(values) > 1:
                raise UsageError("`noise` takes one noise: call once for each, or add terms with +")
        if not self.repeats:
            values = [(".." if self.is_range else ",").join(values)]
        return [f"--{self.long}={each}" if self.long else each for each in values]


def several(value: object) -> list[object]:
    """The items of a collection, or else the value alone."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return [value]


def text(value: object) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def setting(value: object) -> str:
    """What follows `KEY=`. Inside a list, a value with commas of its own is set off."""

    def item(each: object) -> str:
        if several(each) != [each]:
            return f"[{setting(each)}]"
        return f'"{each}"' if "," in text(each) else text(each)

    if isinstance(value, str):
        return value
    return "" if value is None else ",".join(map(item, several(value)))


@functools.cache
def flags_of(command: str) -> list[Flag]:
    """There are none if there is no such command, as running it will tell."""
    return [Flag(**flag) for flag in json.loads(_native.flags(command.split()) or "[]")]


def named(command: str, keywords: Mapping[str, object]) -> dict[str, object]:
    """The keywords that are given, each under its flag's own name and not in the plural."""
    flags = flags_of(command)
    names = {flag.keyword + "s": flag.keyword for flag in flags if flag.repeats}
    names |= {flag.keyword: flag.keyword for flag in flags}
    given: dict[str, object] = {}
    for keyword, value in keywords.items():
        if value is None or not flags:
            continue
        if keyword not in names:
            known = ", ".join(flag.keyword for flag in flags)
            near = difflib.get_close_matches(keyword, names, n=1)
            hint = f"did you mean `{near[0]}`?" if near else f"it takes {known}"
            raise TypeError(f"{command} has no keyword `{keyword}`: {hint}")
        if names[keyword] in given:
            raise TypeError(f"`{names[keyword]}` is given twice")
        given[names[keyword]] = value
    return given


def command_line(command: str, files: Iterable[object], given: Mapping[str, object]) -> list[str]:
    options, positional = [], [text(file) for file in files]
    for flag in flags_of(command):
        if flag.long:
            options += flag.words(given.get(flag.keyword))
        else:
            positional += flag.words(given.get(flag.keyword))
    return [*command.split(), *options, *(["--", *positional] if positional else [])]


def described(command: str) -> str:
    """A docstring's list of keywords."""
    lines = (
        textwrap.fill(f"{flag.keyword}: {flag.help}", 96, subsequent_indent="    ")
        for flag in flags_of(command)
        if flag.long
    )
    return "\n\nKeywords:\n" + textwrap.indent("\n".join(lines), "    ")
