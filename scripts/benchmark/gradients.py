"""Averaging ResNet-50's gradients on two ranks, beside DistributedDataParallel on Gloo.

Run as a program, this is one rank of the latter, and does what tools/gradient_bench.rs does.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path


def step_times(command: list[str]) -> list[float]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": rank}, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    printed = [rank.communicate()[0] for rank in ranks]
    return list(json.loads(printed[0].splitlines()[-1]))


def compare(programs: Path, rounds: int) -> None:
    commands = {
        "tch-feed": [str(programs / "examples/gradient_bench")],
        "DistributedDataParallel": [sys.executable, __file__],
        "the same with gradient_as_bucket_view": [sys.executable, __file__, "views"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            times[name] += step_times(command)
    print("\n| averaging ResNet-50's gradients | ms |\n|---|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {1000 * statistics.median(seconds):.0f} |")


def main() -> None:
    import torch
    import torchvision

    class Sums(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.weights = torch.nn.ParameterList(torchvision.models.resnet50().parameters())

        def forward(self) -> torch.Tensor:
            return torch.stack([weight.sum() for weight in self.weights]).sum()

    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Sums(), gradient_as_bucket_view="views" in sys.argv)
    seconds = []
    for _ in range(25):
        model.zero_grad()
        loss = model()
        torch.distributed.barrier()
        started = time.perf_counter()
        loss.backward()
        seconds.append(time.perf_counter() - started)
    print(seconds[5:])
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
