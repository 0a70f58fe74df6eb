import warnings
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxdoctor.diagnosis.budgets import preflights
from ctxdoctor.diagnosis.diagnose import diagnose
from ctxdoctor.model.events import Route, Setup
from ctxdoctor.reporters.charts.budgets import ceilings_chart
from ctxdoctor.reporters.charts.labels import spread
from ctxdoctor.reporters.charts.requests import COLUMNS, thinned
from ctxdoctor.reporters.charts.style import house_style, image, new_figure, safe_text
from ctxdoctor.reporters.report.drawing import chart
from ctxdoctor.reporters.report.pictures import pictures_of
from fixtures.reports import STORIES
from tests.reporters.report.looking import faults_of, labels_of
from tests.reporters.report.made_up import HOSTILE, renamed, sawtooth, story


@pytest.fixture(autouse=True)
def strict_style():
    with house_style(), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # such as a missing glyph
        yield


def charts_of(diagnosis):
    return {name: chart(picture, diagnosis) for name, picture in pictures_of(diagnosis).items()}


def texts_of(figure):
    return [text for text, _ in labels_of(figure)]


def faults_in(figures):
    assert figures
    return [f"{name}: {fault}" for name, figure in figures.items() for fault in faults_of(figure)]


def test_the_check_sees_collisions_and_clipping():
    figure, axes = new_figure("Title")
    for x, text in ((0.5, "one"), (0.51, "two"), (1.02, "over the edge")):
        axes.text(x, 0.5, text)
    assert faults_of(figure) == ["over the edge is clipped", "one collides with two"]


@pytest.mark.parametrize("name", [*STORIES, "opencode-kimi", "dsh-dead-zone", "claude-code-healthy"])
def test_labels_neither_collide_nor_are_clipped(name):
    assert faults_in(charts_of(story(name)[1])) == []


@pytest.mark.parametrize(("requests", "cycle"), [(1, 1), (3, 3), (50_000, 5_000)])
def test_charts_hold_at_any_length(requests, cycle):
    figures = charts_of(diagnose(sawtooth(requests, cycle)))
    assert faults_in(figures) == []
    assert max(len(image(figure, "svg")) for figure in figures.values()) < 500_000


@pytest.mark.parametrize("name", [" ".join(HOSTILE[2:4] + HOSTILE[5:8]), HOSTILE[-1]])
def test_names_stay_text(name):
    figures = charts_of(diagnose(renamed(story("dsh-guessed-window")[0], name)))
    assert faults_in(figures) == []
    assert any(text.startswith(f"switch to glm-coding/{name[:10]}") for text in texts_of(figures["prompts"]))
    assert b"<script" not in image(figures["contents"], "svg")


def test_what_the_font_lacks_is_written_as_its_code():
    assert safe_text("é模\x1b") == "é\\u6a21\\x1b"


def test_every_line_and_event_is_labelled():
    texts = texts_of(charts_of(story("orca-pinned-turns")[1])["prompts"])
    limits = {"window 1,000,000", "provider window 1,048,576", "ceiling 664,576", "trigger 800,000"}
    assert limits | {"dead zone, 135,424 wide", "2 refusals", "1 failed compaction"} <= set(texts)


def test_an_unknown_window_is_not_drawn():
    session = sawtooth(2, 3)
    session = type(session)(session.header, (Setup("opencode@2.1.2"), *session.events[1:]))
    texts = texts_of(charts_of(diagnose(session))["prompts"])
    assert "The window is not known." in texts
    assert not any(text.startswith(("window", "trigger")) for text in texts)


def test_a_narrow_dead_zone_is_still_visible():
    figure = charts_of(diagnose(sawtooth(3, 3)))["prompts"]
    axes = figure.axes[0]
    band = axes.collections[-1].get_paths()[0].get_extents(axes.transData)
    assert "dead zone, 7,424 wide" in texts_of(figure)
    assert band.height >= 10


def test_crowded_refusals_do_not_hide_each_other():
    marks = charts_of(diagnose(sawtooth(1_000, 2)))["prompts"].axes[0].collections[0]
    assert 50 <= len(marks.get_offsets()) <= 61


def test_estimates_are_drawn_unlike_counts():
    def dotted(name):
        lines = charts_of(story(name)[1])["prompts"].axes[0].lines
        return any(line.get_linestyle() == ":" and len(line.get_xdata()) > 2 for line in lines)

    assert dotted("openviking-late-compaction")
    assert not dotted("opencode-deepseek")


def test_several_configurations_share_one_chart():
    setups = [Setup(policy, Route(model="模型")) for policy in ("opencode@2.1.4", "opencode-derived")]
    figure = ceilings_chart(list(preflights(setups, [32_768, 1_048_576], {"max_output": 393_216}, None)))
    assert faults_of(figure) == []
    assert "dead zone, 98,714 wide" in texts_of(figure)


def test_thinning_keeps_the_ends_and_a_lone_peak():
    points = [(n, 9 if n == 31_337 else 1) for n in range(50_000)]
    kept = thinned(points, lambda point: point[1])
    assert {points[0], points[31_337], points[-1]} <= set(kept)
    assert len(kept) <= 2 * COLUMNS + 2


@given(st.lists(st.integers(-20, 120), max_size=10))
def test_spread_keeps_order_distance_and_bounds(wanted):
    centres = spread(sorted(wanted), [10] * len(wanted), 0, 100)
    assert all(after - before > 9.999 for before, after in pairwise(centres))
    assert all(4.999 < centre < 95.001 for centre in centres)
