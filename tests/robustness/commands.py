"""Runs command lines in one process of their own, under caps on memory and time, and notes every use of a socket.

As a script, it reads the command lines as JSON and prints what came of each.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

MEMORY = 1_500 << 20
CPU_SECONDS = 60
HUNG = 300  # seconds; far above the cap, since a busy machine is no fault
# Every Python started under this folder notes its sockets, so an audit's workers are watched too.
SITE_CUSTOMIZE = """
import os, sys

def note(event, _):
    if event.startswith("socket."):
        with open(os.path.join(os.path.dirname(__file__), "sockets"), "a") as noted:
            print(event, file=noted)

sys.addaudithook(note)
"""


def run_all(lines, scratch, *, home=None, capped=False, first=""):
    """Gives each line's `code`, `out` and `err`, and the socket events of them all. `first` is code to run before."""
    site = scratch / "site"
    site.mkdir(parents=True)
    (site / "sitecustomize.py").write_text(SITE_CUSTOMIZE + first)
    (site / "sockets").touch()
    folders = {"PYTHONPATH": site, "HOME": home or Path.home(), "XDG_CACHE_HOME": scratch, "MPLCONFIGDIR": scratch}
    done = subprocess.run(
        [sys.executable, __file__, *["capped"] * capped],
        input=json.dumps(lines, default=str),
        env=os.environ | {name: str(folder) for name, folder in folders.items()},
        cwd=scratch,
        capture_output=True,
        text=True,
        timeout=HUNG,
    )
    assert done.returncode == 0, done.stderr
    return [SimpleNamespace(**result) for result in json.loads(done.stdout)], (site / "sockets").read_text().split()


def _main():
    from typer.testing import CliRunner

    from ctxdoctor.cli import build

    if "capped" in sys.argv:
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    results = [CliRunner().invoke(build(), line) for line in json.load(sys.stdin)]
    print(json.dumps([{"code": r.exit_code, "out": r.stdout, "err": r.stderr} for r in results]))


if __name__ == "__main__":
    _main()
