"""Reads reports and charts as a reader would see them."""

from html.parser import HTMLParser
from itertools import combinations

from markdown_it import MarkdownIt
from matplotlib.text import Text


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def labels_of(figure):
    """Each text that is drawn, with its box in pixels."""
    figure.canvas.draw()
    texts = list(figure.texts)
    for axes in figure.axes:
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label, *axes.get_xticklabels(), *axes.get_yticklabels()]
    return [(text.get_text(), Text.get_window_extent(text)) for text in texts if text.get_text()]


def faults_of(figure):
    labels, page = labels_of(figure), figure.bbox
    clipped = [f"{text} is clipped" for text, box in labels if page.count_contains(box.corners()) < 4]
    return clipped + [
        f"{one} collides with {other}"
        for (one, box), (other, other_box) in combinations(labels, 2)
        if box.padded(-0.5).overlaps(other_box.padded(-0.5))
    ]
