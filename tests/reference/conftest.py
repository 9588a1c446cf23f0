"""The command line beside independent Python libraries. `scripts/test --reference` runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "scripts/benchmark"))
# Only the scripts that fetch a pretrained model may ask the hub.
# The workers of pytest-xdist inherit this environment, so the user's own setting is kept under another name.
USERS_OFFLINE = os.environ.setdefault("TCH_FEED_HUB_OFFLINE", os.environ.get("HF_HUB_OFFLINE", "0"))
ONLINE = os.environ | {"HF_HUB_OFFLINE": USERS_OFFLINE}
os.environ["HF_HUB_OFFLINE"] = "1"
# Tests read the last line of an example's error, which a backtrace would follow.
os.environ["RUST_BACKTRACE"] = "0"
PROGRAM = os.environ.get("TCH_FEED", str(ROOT / "target/release/tch-feed"))


class Feed:
    def __init__(self, folder):
        self.folder = folder
        self.environment = dict(os.environ)
        self.online = ONLINE

    def command(self, *arguments):
        return [PROGRAM, *map(str, arguments), "--device", "cpu"]

    def attempt(self, *arguments):
        environment = self.environment | {"XDG_CACHE_HOME": str(self.folder / ".cache")}
        command = self.command(*arguments)
        return subprocess.run(command, capture_output=True, text=True, cwd=self.folder, env=environment)

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def dump(self, *arguments):
        self.run("dump", *arguments, "--out", "dump.npz")
        return dict(np.load(self.folder / "dump.npz"))

    def trained(self, path, *flags):
        """An epoch of the training recipe, in a form that can be compared."""
        arrays = self.dump("images", path, "--train", "--size", 16, "--dtype", "u8", *flags)
        return {name: array.tobytes() for name, array in arrays.items()}

    def write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
        return self.folder / name

    def script(self, name, *arguments):
        subprocess.run(
            [sys.executable, ROOT / "scripts" / name, *arguments], check=True, cwd=self.folder, env=ONLINE
        )


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders of 600 small JPEGs."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(600):
        path = folder / f"class {number // 200}/{number:03}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(rng.integers(256, size=(*rng.integers(60, 90, 2), 3), dtype="u1")).save(path)
    return folder


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path)


@pytest.fixture(scope="session")
def data():
    if "TCH_FEED_TEST_DATA" not in os.environ:
        pytest.skip("needs real data in TCH_FEED_TEST_DATA")
    return Path(os.environ["TCH_FEED_TEST_DATA"])
