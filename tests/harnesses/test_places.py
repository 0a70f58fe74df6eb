from pathlib import Path

import pytest

from ctxdoctor.harnesses.places import Machine, above, project_folder

COPY = Path("/cases/7/home")


@pytest.mark.parametrize(
    ("logged", "found"),
    [
        ("/home/ada/shop", COPY / "shop"),
        ("/Users/ada/我的 项目", COPY / "我的 项目"),
        ("C:\\Users\\ada\\src\\shop", COPY / "src/shop"),
        ("/root", COPY),
        ("/cases/7/home/shop", COPY / "shop"),
        ("/home/ada//etc", COPY / "etc"),
        ("/home/ada/../../etc", None),
        ("/srv/shop", None),
        ("/home/ada/\0", None),
        (None, None),
    ],
)
def test_under_a_copied_home_a_project_is_the_copy(logged, found):
    assert project_folder(COPY, logged) == found


def test_a_project_outside_any_home_is_trusted_on_its_own_machine(home):
    assert (project_folder(home, "/srv/shop"), project_folder(home, "shop")) == (Path("/srv/shop"), None)


@pytest.mark.parametrize(("value", "found"), [("", "/default"), ("/set", "/set"), ("~/set", COPY / "set")])
def test_a_variable_moves_a_folder(value, found):
    assert Machine(COPY, {"PLACE": value}).folder("PLACE", Path("/default")) == Path(found)


def test_above_takes_the_nearest_folder_of_that_name():
    log = Path("/sessions/.codex/sessions/2026/log")
    assert (above(log, "sessions"), above(log, "projects")) == (Path("/sessions/.codex"), None)
