"""The manual's programs and commands run as they are printed, on stand-ins for the data that they name."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import manual_data
import pytest
import servers
from conftest import PROGRAM, ROOT, Feed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What standard error may say.
TOLD = [
    "device: ",
    "runs on the CPU",
    "classes: 0 ",
    "has 24 characters",
    "this is rank ",
    "torch/distributed/run.py",
]


def steps_of(page):
    """Its whole programs and its commands, in order. Those that build are for scripts/check-first-run."""
    if page.name == "tutorial.md":
        return []
    blocks = re.findall(r"^```(\w+).*?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [
        (kind, code)
        for kind, code in blocks
        if (kind == "sh" and page.name != "README.md") or "fn main() -> anyhow::Result" in code
    ]


PROGRAMS = [code for page in PAGES for kind, code in steps_of(page) if kind == "rust"]


def linker_flags():
    """What rustc needs to build a program on the library that the other tests use."""
    build = ["cargo", "build", "--release", "--features", "full", "--lib", "--message-format", "json"]
    lines = subprocess.run(build, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    flags = [f"-Clink-arg=-Wl,-rpath,{os.environ['LIBTORCH']}/lib,--exclude-libs,ALL"]
    for message in map(json.loads, lines):
        flags += [f"-L{path}" for path in message.get("linked_paths", [])]
        name = message.get("target", {}).get("name")
        if name in ("tch_feed", "anyhow") and message["profile"]["opt_level"] != "0":
            library = Path(message["filenames"][0])
            flags += [f"--extern={name}={library}", f"-Ldependency={library.parent}"]
    return flags


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One binary, whose argument is the number of the program to run."""
    source = tmp_path_factory.mktemp("programs") / "manual.rs"
    modules = [f"mod p{n} {{ {code.replace('fn main', 'pub fn main')} }}" for n, code in enumerate(PROGRAMS)]
    mains = ", ".join(f"p{n}::main" for n in range(len(PROGRAMS)))
    number = "std::env::args().nth(1).unwrap().parse::<usize>()?"
    source.write_text("\n".join([*modules, f"fn main() -> anyhow::Result<()> {{ [{mains}][{number}]() }}"]))
    subprocess.run(
        ["rustc", "--edition=2024", "-Dwarnings", source, *linker_flags()], cwd=source.parent, check=True
    )
    return source.with_suffix("")


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    manual_data.make(folder)
    return folder


@pytest.fixture
def bucket(stand_ins, tmp_path_factory):
    """The environment that leads to s3://photos."""
    if "TCH_FEED_MINIO" not in os.environ:
        pytest.skip("TCH_FEED_MINIO does not name a MinIO program")
    objects = tmp_path_factory.mktemp("objects")
    Feed(objects).run("pack", "images", stand_ins / "photos", "--out", "shards")
    with servers.minio(os.environ["TCH_FEED_MINIO"], tmp_path_factory.mktemp("minio")) as server:
        server.upload(objects, "photos")
        yield servers.environment(server.port)


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)], ids=lambda page: page.name)
def test_a_page_runs(page, programs, stand_ins, tmp_path, request):
    folder = shutil.copytree(stand_ins, tmp_path / "work", copy_function=os.link)
    needs_a_store = any("s3://" in code for _, code in steps_of(page))
    environment = (request.getfixturevalue("bucket") if needs_a_store else os.environ) | {
        "PATH": f"{Path(PROGRAM).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    for kind, code in steps_of(page):
        command = ["bash", "-ec", code] if kind == "sh" else [programs, str(PROGRAMS.index(code))]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        print(done.stdout)
        untold = [line for line in done.stderr.splitlines() if not any(phrase in line for phrase in TOLD)]
        assert done.returncode == 0 and not untold, f"{code}\n{done.stderr}"


def test_every_block_of_rust_is_compiled():
    compiled = (ROOT / "docs/blocks.rs").read_text()
    for page in PAGES:
        kinds = set(re.findall(r"^```rust(.*)", page.read_text(), re.MULTILINE))
        assert not kinds or (kinds == {",no_run"} and f"../{page.relative_to(ROOT)}" in compiled), page


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)",
        re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL),
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
