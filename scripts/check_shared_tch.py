"""Checks that the quick start and the tests use one build of tch, without building either."""

import json
import os
import subprocess
import sys


def units_of_tch(*arguments: str) -> set[str]:
    """tch and all that it depends on, each with its features and its profile."""
    # Only this unstable view is exact. `cargo tree` shows features that no build turns on.
    command = ["cargo", *arguments, "--release", "--unit-graph", "-Z", "unstable-options"]
    printed = subprocess.check_output(command, env=os.environ | {"RUSTC_BOOTSTRAP": "1"})
    units = json.loads(printed)["units"]
    waiting = [index for index, unit in enumerate(units) if unit["target"]["name"] == "tch"]
    reached = set(waiting)
    while waiting:
        further = {dependency["index"] for dependency in units[waiting.pop()]["dependencies"]} - reached
        reached |= further
        waiting += further
    return {f"{units[at]['pkg_id']} {units[at]['features']} {units[at]['profile']}" for at in reached}


def main() -> None:
    quick_start = units_of_tch("build", "--example", "quick_start")
    tests = units_of_tch("test", "--features", "full", "--tests")
    if not tests or quick_start != tests:
        differing = "\n".join(sorted(quick_start ^ tests))
        sys.exit(f"{differing}\nthese make the tests build tch again; see the dev-dependencies in Cargo.toml")


if __name__ == "__main__":
    main()
