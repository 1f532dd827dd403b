"""PyTorch in the dense and GPU suites. Operators write into a given output wherever PyTorch can.

Usage: dense_pytorch.py DEVICE [graphs]
"""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import decoder_pytorch
import sparse_pytorch
from protocol import Job, Request, serve
from pytorch_device import GRAPHS, Call, capture, ceilings, describe, load_as, wait

DTYPES = {"f64": torch.float64, "f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

# Enough to hide the gap between two replays.
CALLS_IN_A_GRAPH = 4


def load(request: Request, name: str, *shape: int) -> Tensor:
    return load_as(DTYPES[request.text("dtype")], name, *shape)


def matmul(request: Request) -> list[Call]:
    batch, m, n, k, x_stride, copies = request.integers("batch", "m", "n", "k", "x_stride", "copies")
    x = load(request, "x", batch, m, x_stride)[..., :k].squeeze(0)
    plain = request.text("weights") == "plain"
    weights = load(request, "w", copies, batch, k, n) if plain else load(request, "w", copies, batch, n, k).mT
    y = x.new_empty(batch, m, n).squeeze(0)
    return [partial(torch.mm if batch == 1 else torch.bmm, x, w.squeeze(0), out=y) for w in weights]


def attention(request: Request) -> list[Call]:
    heads, kv_heads, dim, queries, keys = request.integers("heads", "kv_heads", "dim", "queries", "keys")
    causal = queries > 1
    q = load(request, "q", 1, heads, queries, dim)
    if not causal:
        # Without a mask the heads of a group can be queries of one head, which reads their keys only once.
        q = q.view(1, kv_heads, -1, dim)
    cache_shape = (request.integer("copies"), 1, kv_heads, keys, dim)
    return [
        partial(functional.scaled_dot_product_attention, q, k, v, is_causal=causal, enable_gqa=causal)
        for k, v in zip(load(request, "k", *cache_shape), load(request, "v", *cache_shape), strict=True)
    ]


def rope(request: Request) -> Call:
    tokens, heads, dim, first_position = request.integers("tokens", "heads", "dim", "first_position")
    x = load(request, "x", tokens, heads, dim)
    y = torch.empty_like(x)
    frequencies = request.real("base") ** (-torch.arange(0, dim, 2, dtype=torch.float64) / dim)
    angles = torch.arange(first_position, first_position + tokens).view(-1, 1, 1) * frequencies
    cos, sin = angles.cos().to(x), angles.sin().to(x)

    if request.flag("interleaved"):
        x_pairs, y_pairs = (torch.view_as_complex(tensor.view(tokens, heads, -1, 2)) for tensor in (x, y))
        turns = torch.complex(cos, sin)

        def rotate_neighbours() -> Tensor:
            torch.mul(x_pairs, turns, out=y_pairs)
            return y

        return rotate_neighbours

    (x_low, x_high), (y_low, y_high) = x.chunk(2, -1), y.chunk(2, -1)
    cos_twice = torch.cat((cos, cos), -1)

    def rotate_halves() -> Tensor:
        torch.mul(x, cos_twice, out=y)
        y_low.addcmul_(x_high, sin, value=-1)
        y_high.addcmul_(x_low, sin)
        return y

    return rotate_halves


def sample(request: Request, logits: Tensor) -> Call:
    top_k, top_p, temperature = request.integer("top_k"), request.real("top_p"), request.real("temperature")

    def draw() -> Tensor:
        best, tokens = logits.topk(top_k) if top_k else logits.sort(descending=True)
        weights = torch.softmax(best / temperature, -1)
        if top_p < 1:
            weights.masked_fill_(weights.cumsum(-1) - weights >= top_p, 0)
        return tokens.gather(-1, torch.multinomial(weights, 1))

    return draw


def matrix_operator(request: Request) -> Call:
    rows, columns = request.integers("rows", "columns")
    x = load(request, "x", rows, columns)
    match request.text("op"):
        case "softmax":
            return partial(torch.softmax, x, -1, out=torch.empty_like(x))
        case "layer_norm":
            weight, bias = load(request, "weight", columns), load(request, "bias", columns)
            return partial(torch.layer_norm, x, [columns], weight, bias, request.real("epsilon"))
        case "rms_norm":
            return partial(torch.rms_norm, x, [columns], load(request, "weight", columns), request.real("epsilon"))
        case "add_rms_norm":
            addend, weight = load(request, "other", rows, columns), load(request, "weight", columns)
            total, epsilon = torch.empty_like(x), request.real("epsilon")
            return lambda: torch.rms_norm(torch.add(x, addend, out=total), [columns], weight, epsilon)
        case "gelu":
            return partial(torch.ops.aten.gelu.out, x, out=torch.empty_like(x))
        case "swiglu":
            up, y = load(request, "other", rows, columns), torch.empty_like(x)
            return lambda: torch.mul(torch.ops.aten.silu.out(x, out=y), up, out=y)
        case "add":
            return partial(torch.add, x, load(request, "other", rows, columns), out=torch.empty_like(x))
        case "scale_shift":
            scale, shift = load(request, "weight", columns), load(request, "bias", rows, 1)
            return partial(torch.addcmul, shift, x, scale, out=torch.empty_like(x))
        case "cast":
            return partial(torch.empty_like(x, dtype=torch.bfloat16).copy_, x)
        case "copy":
            return partial(torch.empty_like(x).copy_, x)
        case "transpose":
            return partial(x.new_empty(columns, rows).copy_, x.T)
        case "sum":
            axes = {"first": [0], "last": [1], "all": [0, 1]}[request.text("axis")]
            return partial(torch.sum, x, axes, out=x.sum(axes))
        case "argmax":
            return partial(torch.argmax, x, 1, out=x.argmax(1))
        case "gather":
            ids = load_as(torch.int32, "ids", request.integer("count"))
            return partial(torch.index_select, x, 0, ids, out=x.new_empty(len(ids), columns))
        case "sample":
            return sample(request, x)
        case unknown:
            raise ValueError(f"unknown operator {unknown}")


def prepare(request: Request) -> Job:
    match request.text("op"):
        case "decoder":
            return decoder_pytorch.prepare(request)
        case op if op in sparse_pytorch.OPERATIONS:
            return sparse_pytorch.prepare(request)
        case "matmul":
            calls = matmul(request)
        case "attention":
            calls = attention(request)
        case "rope":
            calls = [rope(request)]
        case _:
            calls = [matrix_operator(request)]
    repeats = 1
    if GRAPHS:
        # Every copy has its turn, and the first comes last because its result is the one that is checked.
        sequence = calls[::-1] * math.ceil(CALLS_IN_A_GRAPH / len(calls))
        calls, repeats = [capture(sequence)], len(sequence)
    result = calls[0]().flatten()
    return Job(calls, [float(result[int(index)]) for index in request.text("probes").split(",")], repeats)


if __name__ == "__main__":
    with torch.inference_mode():
        serve(prepare, wait, {"describe": describe, "ceilings": ceilings})
