import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import nearkin
from nearkin.evaluation import plots
from nearkin.evaluation.report import html_report

X, Y = load_iris(return_X_y=True)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.drawn = set(), set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            svg = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            self.drawn.update(ElementTree.fromstring(base64.b64decode(svg)).itertext())

    def handle_data(self, text):
        self.texts.add(text)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_names_and_labels_stay_text():
    names = ["<script>x</script>", r"$5 to \frac{$", "_低い"]
    labels = np.array(names)[Y]
    model = nearkin.RejectingClassifier().fit(X, labels)
    html = html_report(
        model, X, labels, feature_names=["{{ 7*7 }}", "$a$", "b\0", "c"], title="<u>"
    )
    page = Page(html)
    assert not page.tags & {"script", "u", "link", "a"}
    assert "http" not in html.replace("http-equiv", "")
    assert {*names, "<u>"} <= page.texts
    assert {*names, "{{ 7*7 }}", "$a$"} <= page.drawn
    assert f"{nearkin.evaluate(model, X, labels).answered:.1%}" in page.texts


def test_the_legend_keeps_a_name_that_starts_with_an_underscore(ax):
    labels = np.array(["_a", "b", "c"])[Y]
    model = nearkin.IdealEtalonClassifier().fit(X, labels)
    plots.decision_regions(model, X, labels, ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a", "b", "c"]
    assert [len(dots.get_offsets()) for dots in ax.collections] == [150, len(model.etalons_)]


def test_each_row_lies_in_its_own_region_when_the_plane_is_the_whole_space(ax):
    rows, labels = X[:100, 1:3], Y[:100]
    plots.decision_regions(nearkin.KNeighborsClassifier(1).fit(rows, labels), rows, labels, ax)
    (image,), (dots,) = ax.images, ax.collections
    low, high = np.reshape(image.get_extent(), (2, 2)).T
    cells = ((dots.get_offsets() - low) / (high - low) * 120).astype(int).clip(0, 119)
    behind = image.get_array()[cells[:, 1], cells[:, 0]]
    assert np.allclose(behind, 0.8 + 0.2 * dots.get_facecolors()[:, :3])


def test_the_rejection_curve_ends_at_the_whole_error(ax):
    found = nearkin.evaluate(nearkin.KNeighborsClassifier(9), X, Y)
    (line,) = plots.rejection_curve(found, ax).lines
    assert line.get_xydata()[-1] == pytest.approx([1, 1 - found.accuracy])
    assert line.get_xdata()[0] == np.mean(found.leads == 1)


def test_a_planted_wrong_label_heads_the_suspects(ax):
    model = nearkin.InformationWeightClassifier().fit(X, np.where(np.arange(150) == 7, 2, Y))
    assert plots.suspect_rows(model, ax=ax).get_yticklabels()[0].get_text() == "7"


def test_a_model_that_chose_nothing_has_no_error_curve(ax):
    with pytest.raises(ValueError, match="chose no k"):
        plots.error_curve(nearkin.KNeighborsClassifier().fit(X, Y), ax)


@pytest.mark.parametrize("rows", [X[:, :1], X.mean(axis=0) < X, np.ones((150, 2))])
def test_a_report_takes_one_feature_bits_and_constants(rows):
    model = nearkin.KNeighborsClassifier("auto", metric="auto").fit(rows, Y)
    accuracy = nearkin.evaluate(model, rows, Y).accuracy
    assert f"{accuracy:.1%}" in Page(html_report(model, rows, Y)).texts
