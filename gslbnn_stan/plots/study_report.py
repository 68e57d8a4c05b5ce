"""One self-contained HTML page about a study."""

from __future__ import annotations

from ..studies.study import Study
from ..support.files import PathLike
from . import markup
from .studies import plot_contrast, plot_population

_ROWS = 20


def write_study_report(study: Study, path: PathLike) -> None:
    """Write the verdict, the population network and any contrast."""
    pairs = study.to_frame()
    sections = {
        "Population network": [
            markup.paragraph(f"{study} A pair's prevalence is the share of subjects who have it."),
            markup.picture(
                lambda figure: plot_population(study, ax=figure.subplots()),
                (8, 6),
                "The network, with edges shaded by prevalence",
                names=True,
            ),
            markup.table(pairs.nlargest(_ROWS, "prevalence").iloc[:, :5], index=False),
        ]
    }
    if study.groups:
        sizes = " and ".join(f"{len(own)} of {level}" for level, own in study.groups.items())
        likeliest = pairs.nlargest(_ROWS, "probability_differs")
        sections["Contrast"] = [
            markup.paragraph(f"The subjects are {sizes}. These pairs are the likeliest to differ:"),
            markup.table(likeliest.drop(columns=pairs.columns[2:5]), index=False),
            markup.picture(
                lambda figure: plot_contrast(study, ax=figure.subplots()),
                (8, 7),
                "The matrix of differences in prevalence",
                names=True,
            ),
        ]
    sections["Parameters"] = [
        markup.paragraph("A small concentration means that subjects have much the same edges."),
        markup.table(study.summary()),
        markup.definitions({"Data": study.alone.data.describe(), "Seed": study.settings.seed}),
    ]
    title = f"gslbnn study: {study.alone.data.describe()}"
    markup.write_page(path, title, study.diagnose(), study.warnings, sections)
