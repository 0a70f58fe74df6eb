import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxdoctor.reporters.report.markdown import escaped, fenced
from tests.reporters.report.looking import rendered

MARKUP = st.lists(st.sampled_from([*"\\`*_[]()<>|~$#!&;-+=:. a1", "&amp;", "1. ", "---"]), max_size=12).map("".join)


@given(MARKUP.filter(str.strip))
def test_escaped_text_renders_as_itself(text):
    page = rendered(escaped(text))
    assert (page.tags, page.text.strip()) == (["p"], text.strip())


@given(MARKUP)
def test_it_cannot_leave_its_table_cell(text):
    page = rendered(f"| a | b |\n| - | - |\n| {escaped(text)} | end |")
    assert page.text.split()[-1] == "end"


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("http://x.test www.x.test", r"http\://x.test www\.x.test"),
        (":smile: #12 $x$", r"\:smile: \#12 \$x\$"),
        ("@cf/meta", "@&#8288;cf/meta"),
        ("max_tokens at 10:30:00 in dsh@0.1.1", "max_tokens at 10:30:00 in dsh@0.1.1"),
    ],
)
def test_github_s_own_markup(text, written):
    assert escaped(text) == written


def test_nothing_closes_a_fence():
    page = rendered(fenced("a\n````\n<b>"))
    assert (page.tags, page.text.split()) == (["pre", "code"], ["a", "````", "<b>"])
