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


# An argument, and what the lines that it asks for hold.
ASKED_FOR = {
    "--skip-errors": "warning: skipped ",
    "--shard": "this is rank ",
    "--targets": ": the labels are in the columns ",
    "slides": "classes: 0 ",
    "--annotation-masks": "ids of the masks: ",
}


def other_lines(stderr, arguments, told=()):
    """The lines that the arguments do not ask for, and that hold no phrase in `told`."""
    expected = [*told, *(phrase for argument, phrase in ASKED_FOR.items() if argument in arguments)]
    return [line for line in stderr.splitlines() if not any(phrase in line for phrase in expected)]


class Feed:
    def __init__(self, folder):
        self.folder = folder
        self.environment = dict(os.environ)
        self.online = ONLINE
        # Phrases of the lines that any run of this test may print.
        self.told = []

    def command(self, *arguments):
        return [PROGRAM, *map(str, arguments), "--device", "cpu"]

    def attempt(self, *arguments, told=()):
        """Beside the lines that hold a phrase in `told`, standard error may have one error or one warning."""
        environment = self.environment | {"XDG_CACHE_HOME": str(self.folder / ".cache")}
        command = self.command(*arguments)
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, env=environment)
        done.others = other_lines(done.stderr, command, [*told, *self.told])
        start = {0: "warning: ", 1: "error: "}[done.returncode]
        assert len(done.others) <= 1 and all(line.startswith(start) for line in done.others), done.stderr
        return done

    def run(self, *arguments, told=()):
        done = self.attempt(*arguments, told=told)
        assert done.returncode == 0 and not done.others, done.stderr
        return done.stdout

    def refuses(self, *arguments, naming):
        """Asserts that the command fails, with an error that holds each of those phrases."""
        out = ["--out", "refused.npz"] if arguments[0] == "dump" else []
        done = self.attempt(*arguments, *out)
        assert done.returncode == 1 and all(phrase in done.others[0] for phrase in naming), done.stderr

    def json(self, *arguments, told=()):
        return json.loads(self.run(*arguments, "--json", told=told))

    def dump(self, *arguments, told=()):
        self.run("dump", *arguments, "--out", "dump.npz", told=told)
        return dict(np.load(self.folder / "dump.npz"))

    def trained(self, path, *flags):
        """An epoch of the training recipe, in a form that can be compared."""
        arrays = self.dump("images", path, "--train", "--size", 16, "--dtype", "u8", *flags)
        return {name: array.tobytes() for name, array in arrays.items()}

    def write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
        return self.folder / name

    def save(self, name, pixels, **options):
        """Has Pillow write an array, and makes its folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)
        return path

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
