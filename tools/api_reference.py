"""Print docs/api.md, from the docstrings of the public names: ``make api``."""

import inspect
import re
import textwrap
from collections import ChainMap
from collections.abc import Iterator
from functools import cached_property

import gslbnn_stan as gsl


def signature(function: object) -> str:
    """Return the arguments and their defaults. The docstring has their types."""
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def entry(level: str, name: str, value: object) -> str:
    """Return a heading, the call, and the docstring with its sections set as plain text."""
    prose, *sections = re.split(r"\n\n(?=\w[\w ]*\n-+\n)", inspect.getdoc(value), maxsplit=1)
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    call = f"{name}{signature(value)}" if callable(value) and not is_error else None
    parts = [
        f"{level} {name}",
        call and textwrap.fill(call, 100, initial_indent=" " * 4, subsequent_indent=" " * 8),
    ]
    return "\n\n".join(
        filter(None, [*parts, prose, *(f"```text\n{text}\n```" for text in sections)])
    )


def entries() -> Iterator[str]:
    """Yield the page's parts."""
    yield "# API reference\n\n`make api` writes this page from the docstrings."
    for name in sorted(gsl.__all__, key=str.lower):
        yield entry("##", name, value := getattr(gsl, name))
        ours = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith(gsl.__name__)]
        for member, kind in ChainMap(*map(vars, ours)).items():
            is_api = inspect.isroutine(kind) or isinstance(kind, property | cached_property)
            if is_api and not member.startswith("_"):
                yield entry("###", f"{name}.{member}", getattr(value, member))


if __name__ == "__main__":
    print("\n\n".join(entries()))
