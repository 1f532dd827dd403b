"""The device that PyTorch runs on, as the command line names it: loading, waiting, CUDA graphs, and its limits."""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from protocol import Request, median_seconds

DEVICE = torch.device(sys.argv[1])
GRAPHS = "graphs" in sys.argv[2:]
ON_GPU = DEVICE.type == "cuda"

Call = Callable[[], Tensor]

if ON_GPU:
    torch.cuda.set_device(DEVICE)


def load_as(dtype: torch.dtype, name: str, *shape: int) -> Tensor:
    """Repeats the pattern in the file `name` until it fills `shape`."""
    pattern = torch.frombuffer(bytearray(Path(name).read_bytes()), dtype=dtype).to(DEVICE)
    count = math.prod(shape)
    return pattern.repeat(math.ceil(count / len(pattern)))[:count].view(shape)


def wait() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def capture(calls: Sequence[Call]) -> Call:
    """One call that replays `calls` as a CUDA graph, and gives the result of the last."""
    # Libraries set themselves up for a stream on its first use, which cannot be captured.
    stream = torch.cuda.Stream()
    wait()
    with torch.cuda.stream(stream):
        for call in calls:
            call()
    wait()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for call in calls:
            result = call()
    # What is checked must come from a replay.
    result.zero_()

    # A graph knows only the addresses of its operands, so the calls that own them are kept.
    def replay(_owners: Sequence[Call] = calls) -> Tensor:
        graph.replay()
        return result

    return replay


def describe(_: Request) -> str:
    return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if ON_GPU else 'the CPU'}"


def ceilings(request: Request) -> dict[str, float]:
    """The rates of a copy of `copy_bytes`, and of products of square matrices with this `side`."""
    side, copy_bytes = request.integers("side", "copy_bytes")

    def seconds(call: Call) -> float:
        return median_seconds(itertools.repeat(call), 0.2, wait)

    def flops(dtype: torch.dtype) -> float:
        x, w, y = torch.randn(3, side, side, dtype=dtype, device=DEVICE)
        return 2 * side**3 / seconds(partial(torch.mm, x, w.T, out=y))

    source = torch.randn(copy_bytes // 4, device=DEVICE)
    bandwidth = 2 * copy_bytes / seconds(partial(torch.empty_like(source).copy_, source))
    return {
        "f64_flops": flops(torch.float64),
        "f32_flops": flops(torch.float32),
        "bf16_flops": flops(torch.bfloat16),
        # On a GPU the goals for work that only reads are shares of the copy's rate too.
        "read_bandwidth": bandwidth,
        "copy_bandwidth": bandwidth,
    }
