"""The command line beside independent Python libraries. `scripts/test --reference` runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("TCH_FEED", str(ROOT / "target/release/tch-feed"))


class Feed:
    def __init__(self, folder):
        self.folder = folder

    def command(self, *arguments):
        return [PROGRAM, *map(str, arguments), "--device", "cpu"]

    def run(self, *arguments):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def dump(self, *arguments):
        self.run("dump", *arguments, "--out", "dump.npz")
        return dict(np.load(self.folder / "dump.npz"))

    def write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
        return self.folder / name

    def script(self, name, *arguments):
        subprocess.run([sys.executable, ROOT / "scripts" / name, *arguments], check=True, cwd=self.folder)


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path)


@pytest.fixture(scope="session")
def data():
    if "TCH_FEED_TEST_DATA" not in os.environ:
        pytest.skip("needs real data in TCH_FEED_TEST_DATA")
    return Path(os.environ["TCH_FEED_TEST_DATA"])
