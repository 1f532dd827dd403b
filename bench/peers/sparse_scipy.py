"""SciPy in the sparse suite."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse
from scipy.sparse import linalg

from protocol import Job, Request, serve
from sparse_operands import Array, load, load_csr, load_dense, save

Call = Callable[[], Any]


def load_matrix(request: Request) -> sparse.csr_array:
    offsets, columns, values = load_csr(request)
    return sparse.csr_array((values, columns, offsets), shape=request.integers("rows", "columns"))


def product(request: Request) -> Call:
    a, x = load_matrix(request), load_dense("x", *request.integers("columns", "width")).squeeze()
    return lambda: a @ x


def lower_solve(request: Request) -> Call:
    """With no reordering or pivoting the factors are the triangle itself. `spsolve_triangular` is far slower."""
    factors = linalg.splu(load_matrix(request).tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
    return partial(factors.solve, load_dense("x", request.integer("rows")))


def square(request: Request) -> Call:
    a = load_matrix(request)

    def sorted_square() -> sparse.csr_array:
        result = a @ a
        result.sort_indices()
        return result

    return sorted_square


def compress(request: Request) -> Call:
    entries = request.integer("entries")
    positions = load("rows", np.int32, entries), load("columns", np.int32, entries)
    coo = sparse.coo_array((load_dense("values", entries), positions), shape=request.integers("rows", "columns"))
    return lambda: coo.tocsr()


def solve(request: Request) -> Call:
    """SciPy has no ILU(0) or IC(0), so the preconditioner is always Jacobi's."""
    a, b = load_matrix(request), load_dense("b", request.integer("rows"))
    method = {"cg": linalg.cg, "gmres": partial(linalg.gmres, restart=request.integer("restart"))}
    run = partial(method[request.text("method")], rtol=request.real("tolerance"), maxiter=request.integer("iterations"))

    def solution() -> Array:
        jacobi = linalg.LinearOperator(a.shape, partial(np.multiply, 1 / a.diagonal()), dtype=a.dtype)
        x: Array = run(a, b, M=jacobi)[0]
        return x

    return solution


def read(request: Request) -> Call:
    # This is the setting that threadpoolctl changes. Left alone, the reader takes every core.
    scipy.io._fast_matrix_market.PARALLELISM = request.integer("threads")
    return partial(scipy.io.mmread, request.text("file"), spmatrix=False)


def prepare(request: Request) -> Job:
    operations = {operation.__name__: operation for operation in (product, lower_solve, square, compress, solve, read)}
    call = operations[request.text("op")](request)
    start = perf_counter()
    result = call()
    first_seconds = perf_counter() - start
    if sparse.issparse(result):
        result = result.tocsr()
        save(offsets=result.indptr.astype(np.int32), columns=result.indices.astype(np.int32), values=result.data)
    else:
        save(values=result)
    return Job([call], first_seconds=first_seconds)


if __name__ == "__main__":
    serve(prepare, lambda: None, {})
