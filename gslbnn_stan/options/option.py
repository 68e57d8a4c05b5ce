"""One description of an option, from which the command's flag and the manifest's key follow."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Option:
    """A long flag of a command, which is also a key of a manifest.

    Attributes
    ----------
    key, help, metavar : str
    kind : type
        Of each value. A ``bool`` is a switch, with a ``--no-`` form if its default is None.
    count : 1, 2, 3, "several" or "repeated"
        Several values follow one flag; repeated ones each have their own.
    default, choices
    files : bool
        Whether the values name input files, except for the `keywords`.
    keywords : tuple of str
    """

    key: str
    help: str
    metavar: str | None = None
    kind: type = str
    count: Literal[1, 2, 3, "several", "repeated"] = 1
    default: Any = None
    choices: Sequence[str] | None = None
    files: bool = False
    keywords: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The key as a Python name."""
        return self.key.replace("-", "_")


@dataclass(frozen=True)
class Section:
    """Options that belong together. Of the keys in `one_of`, at most one may be given."""

    title: str
    options: tuple[Option, ...]
    description: str | None = None
    one_of: tuple[str, ...] = ()
    required: bool = False


def switch(key: str, help: str) -> Option:
    """Return an option that is off unless given."""
    return Option(key, help, kind=bool, default=False)


def file_list(key: str, help: str) -> Option:
    """Return an option that takes one or more input files."""
    return Option(key, help, "FILE", count="several", files=True)


def add_sections(parser: argparse.ArgumentParser, sections: Iterable[Section]) -> None:
    """Give a command these options."""
    for section in sections:
        group = parser.add_argument_group(section.title, section.description)
        rivals = section.one_of and group.add_mutually_exclusive_group(required=section.required)
        for option in section.options:
            holder = rivals if rivals and option.key in section.one_of else group
            holder.add_argument(
                f"--{option.key}", help=option.help, default=option.default, **_parsing(option)
            )


def _parsing(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {
            "action": "store_true" if option.default is False else argparse.BooleanOptionalAction
        }
    by_count: dict[object, dict[str, Any]] = {
        1: {},
        **{n: {"nargs": n, "metavar": tuple((option.metavar or "").split())} for n in (2, 3)},
        "several": {"nargs": "+", "action": "extend"},
        "repeated": {"action": "append"},
    }
    common = {"type": option.kind, "choices": option.choices, "metavar": option.metavar}
    return common | by_count[option.count]
