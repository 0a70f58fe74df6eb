from functools import cache

import pytest

from ctxdoctor.harnesses.tokens import count_tokens

remembered = cache(count_tokens)


@pytest.fixture(autouse=True)
def count_each_text_once(monkeypatch):
    """These tests read the same few logs hundreds of times."""
    monkeypatch.setattr("ctxdoctor.harnesses.builder.count_tokens", remembered)
