"""Runs the command line in this process."""

import json

from typer.testing import CliRunner

from ctxdoctor.cli import build


def run(*arguments, stdin=None):
    return CliRunner().invoke(build(), list(map(str, arguments)), input=stdin, prog_name="ctxdoctor")


def run_json(*arguments, stdin=None):
    result = run(*arguments, "--format", "json", stdin=stdin)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
