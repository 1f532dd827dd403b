"""PyTorch on the sparse cases of the GPU suite. On CUDA it hands each of these products and solves to cuSPARSE."""

import warnings
from functools import partial

import torch
from torch import Tensor

from protocol import Job, Request
from pytorch_device import Call, load_as

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta|torch.triangular_solve is deprecated")

load = partial(load_as, torch.float64)


def load_matrix(request: Request) -> Tensor:
    rows, columns, entries = request.integers("rows", "columns", "entries")
    pattern = load_as(torch.int32, "offsets", rows + 1), load_as(torch.int32, "columns", entries)
    return torch.sparse_csr_tensor(*pattern, load("values", entries), (rows, columns))


def product(request: Request, a: Tensor) -> Call:
    (rows, columns), width = a.shape, request.integer("width")
    x = load("x", columns, width).squeeze(1)
    y = x.new_zeros(rows, width).squeeze(1)
    return partial(torch.addmv if width == 1 else torch.addmm, y, a, x, beta=0, out=y)


def sampled_product(request: Request, a: Tensor) -> Call:
    (rows, columns), width = a.shape, request.integer("width")
    left, right = load("y", rows, width), load("x", columns, width).T
    # Given its input as the output, it copies neither the pattern nor the values.
    return lambda: torch.sparse.sampled_addmm(a, left, right, beta=0, out=a).values()


def lower_solve(_: Request, a: Tensor) -> Call:
    """PyTorch cannot keep an analysis, so every call includes one."""
    x = load("x", a.shape[0], 1)
    return lambda: torch.triangular_solve(x, a, upper=False).solution


def cg_steps(request: Request, a: Tensor) -> Call:
    b, iterations = load("x", a.shape[0]), request.integer("iterations")

    def solution() -> Tensor:
        # The scalars stay on the device, so the host never waits.
        x, residual, direction, image = torch.zeros_like(b), b.clone(), b.clone(), torch.zeros_like(b)
        rho = residual.dot(residual)
        for _ in range(iterations):
            torch.addmv(image, a, direction, beta=0, out=image)
            alpha = rho / direction.dot(image)
            x.addcmul_(alpha, direction)
            residual.addcmul_(alpha, image, value=-1)
            previous, rho = rho, residual.dot(residual)
            torch.addcmul(residual, rho / previous, direction, out=direction)
        return x

    return solution


OPERATIONS = {operation.__name__: operation for operation in (product, sampled_product, lower_solve, cg_steps)}


def prepare(request: Request) -> Job:
    call = OPERATIONS[request.text("op")](request, load_matrix(request))
    call().cpu().numpy().tofile("result/values")
    return Job([call])
