"""A manifest's keys, which are a command's long flags, and the types of their values."""

from __future__ import annotations

import argparse
import numbers
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..cli import fit, new_graphs
from ..errors import InputError, check_choice

#: Values by their flag's destination. Only those that the manifest gives are present.
Options = dict[str, Any]


class Flags:
    """The flags of one command, read from its own parser so that the two cannot drift apart."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._actions = {
            long[0].removeprefix("--"): action
            for action in parser._actions
            if (long := [flag for flag in action.option_strings if flag.startswith("--")])
            and action.dest not in ("help", "output")
        }
        key_of = {action: key for key, action in self._actions.items()}
        self._alternatives = [
            ([key_of[action] for action in group._group_actions], group.required)
            for group in parser._mutually_exclusive_groups
        ]

    @property
    def keys(self) -> list[str]:
        """The long flags, without their dashes."""
        return list(self._actions)

    def rivals(self, key: str) -> list[str]:
        """Return the keys that cannot be given with this one, itself included."""
        return next((keys for keys, _ in self._alternatives if key in keys), [key])

    def parse(self, table: Mapping[str, Any]) -> Options:
        """Check a table's values. False takes back a key that is not itself true or false."""
        given = {
            key: value
            for key, value in table.items()
            if value is not False or self._actions[key].nargs == 0
        }
        for keys, required in self._alternatives:
            chosen = [key for key in keys if key in given]
            if len(chosen) > 1:
                raise InputError(f"{' and '.join(chosen)} exclude each other. Give one of them.")
            if required and not chosen:
                raise InputError(f"It needs one of the keys {', '.join(keys)}.")
        return {self._actions[key].dest: self._value(key, value) for key, value in given.items()}

    def namespace(self, options: Options) -> argparse.Namespace:
        """Return what the command would have parsed: these options, and the others' defaults."""
        defaults = {action.dest: action.default for action in self._actions.values()}
        return argparse.Namespace(**defaults | options)

    def _value(self, key: str, value: Any) -> Any:
        action = self._actions[key]
        if action.nargs == 0:
            if not isinstance(value, bool):
                raise InputError(f"{key} must be true or false, not {value!r}.")
            return value
        if action.nargs is None and not isinstance(action, argparse._AppendAction):
            return _one_value(key, value, action)
        values = value if isinstance(value, list | tuple) else [value]
        if isinstance(action.nargs, int) and len(values) != action.nargs:
            raise InputError(f"{key} must be a list of {action.nargs} values, not {value!r}.")
        if not values:
            raise InputError(f"{key} is an empty list. To take a default back, write false.")
        return [_one_value(key, each, action) for each in values]


def _one_value(key: str, value: Any, action: argparse.Action) -> Any:
    kinds: dict[Any, tuple[Any, str]] = {
        int: (numbers.Integral, "a whole number"),
        float: (numbers.Real, "a number"),
    }
    # Nodes may be named by numbers, so text may be written as one.
    kind, described = kinds.get(action.type, (str | os.PathLike | numbers.Integral, "text"))
    if isinstance(value, bool) or not isinstance(value, kind):
        several = isinstance(value, list | tuple)
        hint = f" To try several values, write grid.{key} = [...]." if several else ""
        raise InputError(f"{key} must be {described}, not {value!r}.{hint}")
    if action.type in kinds:
        value = int(value) if action.type is int else float(value)
    else:
        value = str(value)
        if "\0" in value:
            raise InputError(f"{key} holds a null character. Remove it.")
    if action.choices is not None:
        check_choice(key, str(value), [str(choice) for choice in action.choices])
    return value


@cache
def fit_flags() -> Flags:
    """Return the flags of ``gslbnn fit``."""
    parser = argparse.ArgumentParser()
    fit.configure(parser)
    return Flags(parser)


@cache
def predict_flags() -> Flags:
    """Return the flags that ``gslbnn predict`` and ``gslbnn evaluate`` share."""
    parser = argparse.ArgumentParser()
    new_graphs.add_arguments(parser, labels_required=False)
    return Flags(parser)
