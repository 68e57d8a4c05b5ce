"""SPSS and Stata files, read with what their dictionaries say of each variable."""

from __future__ import annotations

import io
import math
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import listing, quoted
from .cells import any_number, loose, name_text
from .reading import MAX_BYTES, Reading, check_bytes, check_shape, current_reading
from .text import Opener

if TYPE_CHECKING:
    import pandas as pd

#: The key, in a frame's ``attrs``, of the variable that weights its cases.
WEIGHT = "case weight"
_NO_ANSWER = re.compile(
    r"\b(do(n'?t| not) know|dk|refus\w*|declined?|missing|skipped|n/a|inapplicable|can'?t choose|"
    r"no (answer|response|opinion)|not (applicable|answered|asked|stated|ascertained)|"
    r"does not apply|prefer not|weiss nicht|keine angabe|ne sait pas|no sabe)\b|^(na|iap|nap)$"
)
_SCALE_WORD = re.compile(
    r"\b((dis)?agree|never|rarely|seldom|sometimes|often|always|not at all|very|somewhat|slightly|"
    r"extremely|(dis)?satisfied|(un)?likely|poor|good|mild|moderate(ly)?|severe|low|high)\b"
)
# So many variables with one stem and the same codes are the items of a questionnaire.
_FEWEST_ITEMS = 3
Labels = Mapping[float, str]


def read_survey(opener: Opener, origin: str, kind: str) -> pd.DataFrame:
    """Return the file with NaN for what is no answer, and with text for categories."""
    import pyreadstat

    reading = current_reading()
    read = pyreadstat.read_sav if kind == "sav" else pyreadstat.read_dta
    with opener() as stream:
        content = stream.read(MAX_BYTES + 1)
    check_bytes(origin, len(content))
    encoding = reading.layout.encoding
    about = read(io.BytesIO(content), metadataonly=True, encoding=encoding)[1]
    check_shape(origin, (about.number_rows or 0, about.number_columns or 0))
    frame: Any = read(io.BytesIO(content), encoding=encoding)[0]
    answers = {}
    for name, labels in about.variable_value_labels.items():
        if frame[name].dtype.kind in "iuf":
            answers[name] = _blank_non_answers(frame, name, labels, origin, reading)
    for name in _categories(frame, answers, about.variable_measure, origin, reading):
        frame[name] = frame[name].map(answers[name])
    if kind == "sav":
        frame.attrs[WEIGHT] = _weight_variable(content, about)
    return frame


def _blank_non_answers(
    frame: pd.DataFrame, name: str, labels: Labels, origin: str, reading: Reading
) -> dict[float, str]:
    """Make missing the codes such as "Don't know", and return the labels of the true answers."""
    coded = {code: str(label) for code, label in labels.items() if not isinstance(code, str)}
    seen = set(frame[name].dropna().unique())
    refusals = {code for code, label in coded.items() if _NO_ANSWER.search(loose(label))}
    scale = (seen | set(coded)) - refusals
    # In the middle of a scale, "Don't know" is its neutral point.
    if scale:
        refusals = {code for code in refusals if not min(scale) < code < max(scale)}
    if refusals & seen:
        frame[name] = frame[name].mask(frame[name].isin(refusals))
        meanings = listing(f"{name_text(code)} = {coded[code]}" for code in sorted(refusals & seen))
        reading.note("no answer", f"Read as missing in {quoted(name)} of {origin}: {meanings}.")
    return {code: label for code, label in coded.items() if code not in refusals}


def _categories(
    frame: pd.DataFrame,
    answers: Mapping[str, Labels],
    measures: Mapping[str, str],
    origin: str,
    reading: Reading,
) -> list[str]:
    """Return the labelled variables whose numbers only name categories."""
    layout = reading.layout
    as_numbers = set(map(loose, (*layout.keep, *layout.time)))
    as_keys = set(map(loose, layout.by))
    wordings = Counter(tuple(labels.items()) for labels in answers.values())
    families = Counter(_family(name, labels) for name, labels in answers.items())
    found = []
    for name, labels in answers.items():
        is_named = len(set(labels.values())) == len(labels)
        is_named &= bool(frame[name].dropna().isin(list(labels)).all())
        # SPSS calls any variable of few values nominal, so that alone does not decide.
        is_scale = (
            measures.get(name) in ("ordinal", "scale")
            or wordings[tuple(labels.items())] > 1
            or families[_family(name, labels)] >= _FEWEST_ITEMS
            or sum(bool(_SCALE_WORD.search(loose(label))) for label in labels.values()) > 1
        )
        if loose(name) in as_numbers:
            continue
        if is_named and loose(name) in as_keys:
            found.append(name)
        elif is_named and len(labels) > 2 and not is_scale:
            found.append(name)
            reading.note(
                "categories",
                f"{quoted(name)} in {origin} is read as categories ({listing(labels.values(), 3)})."
                f" If its codes are a scale, say --keep {shlex.quote(name)} (keep=).",
            )
        elif loose(name) not in map(loose, layout.drop):
            _flag_outer_labels(frame[name], labels, origin, reading)
    return found


def _family(name: str, labels: Labels) -> tuple[str, tuple[float, ...]]:
    return re.split(r"[\d_]", name.lower())[0], tuple(labels)


def _flag_outer_labels(column: pd.Series, labels: Labels, origin: str, reading: Reading) -> None:
    """Name a labelled code that stands apart from a scale, whatever the label's language."""
    seen = set(column.dropna().unique()) - set(map(any_number, reading.layout.missing))
    levels = sorted(seen | set(labels))
    runs = np.split(levels, 1 + np.flatnonzero(np.diff(levels) > 1))
    scale = max(runs, key=len)
    if len(scale) < 3 or not (scale[0] in labels and scale[-1] in labels):
        return
    outer = [code for code in sorted(seen) if code not in scale]
    if outer and set(outer) <= set(labels):
        codes = " ".join(map(name_text, outer))
        reading.flag_ambiguity(
            "codes",
            f"{codes} ({listing(labels[code] for code in outer)}) lies outside the scale of "
            f"{quoted(column.name)} in {origin}. If it means missing, say --missing {codes} "
            "(in Python, missing=).",
        )


def _weight_variable(content: bytes, about: Any) -> str | None:
    """Return the variable that WEIGHT BY named, which pyreadstat does not report."""
    # The integer at byte 64 is 2 or 3, which shows the byte order.
    is_little = content[64] != 0
    # The one at byte 76 is the weight's place among a case's 8-byte slots, counted from 1.
    slot = int.from_bytes(content[76:80], "little" if is_little else "big")
    for name in about.column_names:
        if slot == 1:
            return str(name)
        slot -= max(1, math.ceil(about.variable_storage_width[name] / 8))
    return None
