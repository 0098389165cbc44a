"""Records a release into tests/release/COMMIT/, by running that commit's own code.

It also has `tests.surface.record` take the snapshot of that commit's names, commands and routes.

To pin the next release:

1. Run `make pin-release ARGS=COMMIT` in a clone that has the commit.
2. Run `make test ARGS="tests/release tests/surface"`. The tests find the new files by themselves.
3. Commit those files. Never edit or record them again: they stand for what users have.

If the release stores something new, first add that to `scenario.py`, and check it in
`test_stored_data.py` for the recordings that have it.

The commit's code runs on the libraries in .venv. If it needs others, run `make setup` in a
checkout of it, and name that checkout's .venv with `--venv`. The token and passwords in a
recording belong to a stack that is deleted when the recording ends.
"""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release.recording import AGENT, HERE

ROOT = HERE.parent.parent


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("commit", help="a commit, or a tag")
    parser.add_argument("--venv", type=Path, default=sys.prefix, help="the libraries to run it on")
    options = parser.parse_args()
    commit = run_git("rev-parse", "--verify", f"{options.commit}^{{commit}}").decode().strip()
    if (folder := HERE / commit[:7]).exists():
        sys.exit(f"{folder} exists: that release is pinned already")

    with tempfile.TemporaryDirectory(prefix="tidegate-release-") as name:
        scratch = Path(name)
        checkout, out = scratch / "checkout", scratch / "out"
        checkout.mkdir()
        out.mkdir()
        subprocess.run(["tar", "-xC", checkout], input=run_git("archive", commit), check=True)
        shutil.rmtree(checkout / "tests")  # So that `tests` is today's, and `tidegate` is not.
        (checkout / ".venv").symlink_to(options.venv.resolve())
        environment = {k: v for k, v in os.environ.items() if is_passed_on(k)}
        environment["PYTHONPATH"] = os.pathsep.join([str(checkout), str(ROOT)])
        python = checkout / ".venv/bin/python"
        scenario = [python, "-Pm", "tests.release.scenario", commit, checkout, scratch, out]
        if subprocess.run(scenario, env=environment).returncode:
            sys.exit(f"could not record {options.commit}")
        refuse_traces(out, [name, str(ROOT), f"{Path.home()}/", socket.gethostname()])
        surface = [sys.executable, "-m", "tests.surface.record", checkout, folder.name]
        subprocess.run(surface, cwd=ROOT, check=True)
        shutil.move(out, folder)
    print(f"Recorded {folder.relative_to(ROOT)}")


def run_git(*arguments):
    done = subprocess.run(["git", "-C", ROOT, *arguments], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"git {' '.join(arguments)} failed")
    return done.stdout


def is_passed_on(variable):
    """The caller's own settings must not shape what is recorded."""
    return variable == "TIDEGATE_CACHE_DIR" or not variable.startswith("TIDEGATE_")


def refuse_traces(folder, traces):
    """Exit if a file names one of this machine's paths or its host."""
    for file in folder.rglob("*"):
        if file.is_file() and file.name != AGENT:
            for trace in traces:
                if re.search(rb"(?<!\w)" + re.escape(trace.encode()), file.read_bytes()):
                    sys.exit(f"the recording is not kept, since {file.name} contains {trace!r}")


if __name__ == "__main__":
    main()
