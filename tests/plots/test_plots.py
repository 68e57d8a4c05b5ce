import base64
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.calibration import calibration_curve

import gslbnn_stan as gsl
from gslbnn_stan.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


def test_matrices_are_ordered_by_group_and_names_stay_text(awkward_fit):
    prediction, [graph] = awkward_fit.predict(), awkward_fit.data
    label, mean, spread = gsl.plot_prediction(prediction)
    label.figure.savefig(io.BytesIO())  # Would raise if "$\nonsense$" were parsed.
    names = [text.get_text() for text in mean.get_xticklabels()]
    groups = [graph.groups[graph.nodes.index(name)] for name in names]
    assert groups == sorted(graph.groups) != list(graph.groups)
    for panel, column in ((mean, "probability"), (spread, "predictive_sd")):
        expected = prediction.to_matrix(column=column).loc[names, names]
        np.testing.assert_array_equal(panel.images[0].get_array().filled(0), expected)


def test_there_is_no_label_panel_without_labels(small_fit, small):
    prediction = small_fit.predict(small[1].with_labels(small[1].labels * np.nan))
    assert len(gsl.plot_prediction(prediction, 0)) == 2
    three = plt.subplots(1, 3)[1]
    gsl.plot_prediction(prediction, 0, ax=three)
    assert [panel.get_visible() for panel in three] == [False, True, True]
    with pytest.raises(gsl.InputError, match="2 panel"):
        gsl.plot_prediction(prediction, 0, ax=plt.subplots()[1])
    with pytest.raises(gsl.InputError, match="needs labels"):
        gsl.plot_reliability(prediction)


def test_the_network_shades_the_right_edges(awkward_fit):
    prediction, [graph] = awkward_fit.predict(), awkward_fit.data
    positions = {node: (index, index**2) for index, node in enumerate(graph.nodes)}
    ax = gsl.plot_network(prediction, threshold=0.3, positions=positions)
    lines, matrix = ax.collections[0], prediction.to_matrix().to_numpy()
    ends = np.array(lines.get_segments())[:, :, 0].astype(int)
    assert len(ends) == (prediction.probability >= 0.3).sum()
    np.testing.assert_array_equal(lines.get_array(), matrix[ends[:, 0], ends[:, 1]])
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(graph.groups)
    with pytest.raises(gsl.InputError, match="every node"):
        gsl.plot_network(prediction, positions={})


def test_reliability_matches_scikit_learn(small_fit, small):
    prediction, own = small_fit.predict(small[1]), plt.subplots()[1]
    assert gsl.plot_reliability(prediction, ax=own) is own
    share, predicted = calibration_curve(
        small[1].labels, prediction.probability, n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose(own.lines[1].get_xydata(), np.column_stack([predicted, share]))


def test_the_prior_picture_shows_the_density_of_the_convex_problem(small):
    model = gsl.Model(
        small[0], varying=False, prior=gsl.Prior.paper(), depth=300, layers="accelerated"
    )
    theta, density = gsl.plot_prior(model)[0].lines[0].get_data()
    at = np.abs(density - 0.4).argmin()
    assert density[at] == pytest.approx(
        gsl.learn_graph(small[0], theta=theta[at]).density, abs=0.01
    )


def test_chain_plots_take_covariates_and_refuse_approximations(awkward_fit, pathfinder_fit):
    figure = gsl.plot_chains(awkward_fit, parameters=["theta", "beta[$<i>/]"])
    figure.savefig(io.BytesIO())
    with pytest.raises(gsl.InputError, match="no chains"):
        gsl.plot_chains(pathfinder_fit, kind="rank")
    assert gsl.plot_chains(pathfinder_fit, kind="pair").axes


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag == "body":
            self.texts = []

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_self_contained_and_keeps_names_as_text(awkward_fit, awkward_names, tmp_path):
    awkward_fit.save(tmp_path / "fit.nc")
    assert main(["report", str(tmp_path / "fit.nc"), "-o", str(tmp_path / "report.html")]) == 0
    page = Page(tmp_path / "report.html")
    assert page.texts[0] == awkward_fit.diagnose().verdict
    assert not page.tags & {"script", "b", "i", "link"}
    assert all(link.startswith(("data:image/", "#")) for link in page.links)
    assert "<b>one</b>" in page.text
    assert "beta[$<i>/]" in page.text
    assert "Not shown" not in page.text
    drawings = [link.partition(",")[2] for link in page.links if "svg" in link[:20]]
    assert len(drawings) == 2
    for drawing in drawings:
        assert set(awkward_names) <= set(
            ElementTree.fromstring(base64.b64decode(drawing)).itertext()
        )


def test_the_report_of_a_point_estimate_says_what_is_missing(map_fit, small, tmp_path):
    gsl.write_report(map_fit, tmp_path / "report.html", data=small[1])
    text = Page(tmp_path / "report.html").text
    assert len(re.findall("Not shown: .* map gives one point", text)) == 3
    assert f"{map_fit.predict(small[1]).score()['brier']:.4g}" in text
    with pytest.raises(gsl.InputError, match=r"\.html"):
        gsl.write_report(map_fit, tmp_path / "fit.nc")


def test_letters_that_no_font_has_are_mentioned_once(tmp_path, recwarn):
    from gslbnn_stan.plots import figures

    figures._advise_font.cache_clear()
    data = gsl.GraphData.from_pairs([1.0, 2, 3], nodes=["\U0010fffd", "b", "c"])
    for _ in range(2):
        gsl.plot_network(gsl.learn_graph(data, theta=0.1)).figure.savefig(tmp_path / "a.png")
    assert ["Install Noto" in str(each.message) for each in recwarn] == [True]
