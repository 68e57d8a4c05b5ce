"""A manifest's keys, which are a command's long flags, and the types of their values."""

from __future__ import annotations

import argparse
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..options.fitting import FIT, PREDICT
from ..options.option import Option, Section
from ..support.errors import InputError, check_choice

#: Values by their flag's destination. Only those that the manifest gives are present.
Options = dict[str, Any]


class Flags:
    """The keys that stand for one command's options."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self.options = {option.key: option for each in sections for option in each.options}
        self._alternatives = [(list(each.one_of), each.required) for each in sections]

    @property
    def keys(self) -> list[str]:
        """The long flags, without their dashes."""
        return list(self.options)

    def rivals(self, key: str) -> list[str]:
        """Return the keys that cannot be given with this one, itself included."""
        return next((keys for keys, _ in self._alternatives if key in keys), [key])

    def parse(self, table: Mapping[str, Any]) -> Options:
        """Check a table's values. False takes back a key that is not itself true or false."""
        given = {
            key: value
            for key, value in table.items()
            if value is not False or self.options[key].kind is bool
        }
        for keys, required in self._alternatives:
            chosen = [key for key in keys if given.get(key, False) is not False]
            if len(chosen) > 1:
                raise InputError(f"{' and '.join(chosen)} exclude each other. Give one of them.")
            if required and not chosen:
                raise InputError(f"It needs one of the keys {', '.join(keys)}.")
        return {self.options[k].name: _value(self.options[k], value) for k, value in given.items()}

    def namespace(self, options: Options) -> argparse.Namespace:
        """Return what the command would have parsed: these options, and the others' defaults."""
        defaults = {option.name: option.default for option in self.options.values()}
        return argparse.Namespace(**defaults | options)


def _value(option: Option, value: Any) -> Any:
    if option.kind is bool:
        if not isinstance(value, bool):
            raise InputError(f"{option.key} must be true or false, not {value!r}.")
        return value
    if option.count == 1:
        return _one_value(option, value)
    values = value if isinstance(value, list | tuple) else [value]
    if isinstance(option.count, int) and len(values) != option.count:
        raise InputError(f"{option.key} must be a list of {option.count} values, not {value!r}.")
    if not values:
        raise InputError(f"{option.key} is an empty list. To take a default back, write false.")
    return [_one_value(option, each) for each in values]


def _one_value(option: Option, value: Any) -> Any:
    key = option.key
    kinds: dict[Any, tuple[Any, str]] = {
        int: (numbers.Integral, "a whole number"),
        float: (numbers.Real, "a number"),
    }
    # Nodes and missing values may be named by numbers, so text may be written as one.
    kind, described = kinds.get(option.kind, (str | os.PathLike | numbers.Real, "text"))
    if isinstance(value, bool) or not isinstance(value, kind):
        several = isinstance(value, list | tuple)
        hint = f" To try several values, write grid.{key} = [...]." if several else ""
        raise InputError(f"{key} must be {described}, not {value!r}.{hint}")
    value = option.kind(value)
    if option.kind is str and "\0" in value:
        raise InputError(f"{key} holds a null character. Remove it.")
    if option.choices is not None:
        check_choice(key, value, option.choices)
    return value


FIT_FLAGS, PREDICT_FLAGS = Flags(FIT), Flags(PREDICT)
