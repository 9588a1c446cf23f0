"""What filling the cache costs, and the memory that several ranks' caches take together."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from jobs import COEFFICIENTS_MB


def bench(program: Path, folder: Path, flags: str) -> list[str]:
    usual = "--train --batch-size 64 --device cpu --json"
    return [str(program), "bench", "images", str(folder), *usual.split(), *flags.split()]


def filling(program: Path, work: Path, rounds: int) -> None:
    def first_epoch(flags: str) -> float:
        with tempfile.TemporaryDirectory(dir=work) as kept:
            command = bench(program, work / "tenfold", f"--epochs 1 --cache-folder {kept} {flags}")
            report = subprocess.run(command, capture_output=True, check=True).stdout
        return float(json.loads(report)["samples_per_second"][0])

    budget = f"--cache-mb {10 * COEFFICIENTS_MB}"
    caches = {"coefficients": budget, "the same, kept": f"{budget} --keep-cache", "pixels": "--cache-mb 9000"}
    print("\n| the epoch that fills a cache of | of a first epoch with none | range |\n|---|--:|--:|")
    for name, flags in caches.items():
        shares = [first_epoch(flags) / first_epoch("") for _ in range(2 * rounds + 1)]
        print(f"| {name} | {statistics.median(shares):.0%} | {min(shares):.0%} to {max(shares):.0%} |")
    print(f"\nThe kernel alone takes {bare_writes():,.0f} entries of 230 kB a second into shared memory.")


def bare_writes() -> float:
    entry, count = bytes(230_000), 10_000
    with os.fdopen(os.memfd_create("floor"), "wb", buffering=0) as file:
        started = time.perf_counter()
        for _ in range(count):
            file.write(entry)
        return count / (time.perf_counter() - started)


def shared_bytes() -> int:
    """All of the machine's shared memory, as the kernel counts it."""
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("Shmem:"))


def sharing(program: Path, work: Path) -> None:
    def peak_of(ranks: int) -> int:
        before = peak = shared_bytes()
        flags = f"--epochs 20 --cache-mb {COEFFICIENTS_MB // ranks}"
        commands = [bench(program, work / "photos", f"{flags} --shard {n}/{ranks}") for n in range(ranks)]
        running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        while any(process.poll() is None for process in running):
            peak = max(peak, shared_bytes())
            time.sleep(0.05)
        if any(process.returncode != 0 for process in running):
            raise RuntimeError(f"one of {commands} failed")
        return peak - before

    one, four = peak_of(1), peak_of(4)
    print(f"\nOne rank's cache takes {one >> 20} MiB, and those of four ranks {four / one:.2f} times that.")
