from tests.interface import promised, today


def test_all_that_was_promised_still_holds():
    assert sorted(promised() - today()) == []
