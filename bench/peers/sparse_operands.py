"""The operands and results of the sparse suite, as files in the working folder."""

import math
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from protocol import Request

Array: TypeAlias = np.ndarray[Any, Any]

CACHE_LINE = 64


def load(name: str, dtype: type, *shape: int) -> Array:
    """Repeats the file `name` until it fills `shape`, in aligned memory. NumPy asks for huge pages by itself."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + CACHE_LINE, np.uint8)
    block = block[-block.ctypes.data % CACHE_LINE :][:size]
    with Path(name).open("rb") as file:
        period = file.readinto(block.data)
    for start in range(period, size, period):
        block[start : start + period] = block[: min(period, size - start)]
    return block.view(dtype).reshape(shape)


def load_dense(name: str, *shape: int) -> Array:
    return load(name, np.float64, *shape)


def load_csr(request: Request) -> tuple[Array, Array, Array]:
    """The offsets, columns and values."""
    rows, entries = request.integers("rows", "entries")
    return load("offsets", np.int32, rows + 1), load("columns", np.int32, entries), load_dense("values", entries)


def save(**arrays: Array) -> None:
    for name, array in arrays.items():
        array.tofile(f"result/{name}")
