"""The command line under PyTorch's own launcher."""

import json
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import other_lines
from PIL import Image

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]


class Means(torch.nn.Module):
    def forward(self, images):
        return {"features": images, "logits": images.mean((2, 3))}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def arguments(feed):
    rng = np.random.default_rng(0)
    for i in range(20):
        Image.fromarray(rng.integers(0, 255, (9, 9, 3), dtype=np.uint8)).save(feed.folder / f"{i}.png")
    torch.jit.script(Means()).save(feed.folder / "model.pt")
    listed = feed.write("list.txt", (f"{i}.png {i % 3}" for i in range(20)))
    return ["eval", "images", listed, "--model", "model.pt"]


def test_three_ranks_print_one_report(feed, arguments):
    launcher = [*TORCHRUN, "--nproc-per-node=3", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = feed.command(*arguments, "--json")
    # Without this variable torchrun prints a banner about it.
    environment = feed.environment | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([*launcher, *command], capture_output=True, cwd=feed.folder, env=environment)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == feed.json(*arguments)
    assert not other_lines(done.stderr.decode(), command, ["this is rank "])


# The last rank fails once: before it connects, or after, on a model that is not there.
FAILURES = {
    "early": "exit 1",
    "connected": 'sleep 2; exec "${@/model.pt/absent.pt}"',
}


@pytest.mark.parametrize("failure", FAILURES)
def test_two_agents_meet_again_after_one_nodes_worker_fails(feed, arguments, failure):
    worker = f'if [[ $RANK == 3 ]] && mkdir failed 2>/dev/null; then {FAILURES[failure]}; fi; exec "$@"'
    launcher = [*TORCHRUN, "--nnodes=2", "--nproc-per-node=2", "--max-restarts=1", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}"]
    command = [*launcher, "bash", "-c", worker, "worker", *feed.command(*arguments, "--json")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    agents = [subprocess.Popen(command, cwd=feed.folder, text=True, **pipes) for _ in range(2)]
    try:
        printed, logs = zip(*(agent.communicate(timeout=180) for agent in agents), strict=True)
    finally:
        for agent in agents:
            agent.terminate()
    assert [agent.returncode for agent in agents] == [0, 0], "\n".join(logs)
    assert (feed.folder / "failed").exists()
    assert json.loads("".join(printed)) == feed.json(*arguments)
