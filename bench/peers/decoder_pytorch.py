"""A Llama decoder in plain PyTorch, with joined projections and a preallocated key-value cache.

It reads `config.json` and `model.safetensors` from the working folder, and needs no package but PyTorch.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from protocol import Job, Request
from pytorch_device import DEVICE, GRAPHS, Call, capture


def read_weights() -> dict[str, Tensor]:
    """The file has the length of a JSON header, that header, and then the tensors, here all in bf16."""
    path = Path("model.safetensors")
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    data = torch.from_file(str(path), size=path.stat().st_size, dtype=torch.uint8)[start:]
    return {
        name: data[slice(*entry["data_offsets"])].to(DEVICE, copy=True).view(torch.bfloat16).view(entry["shape"])
        for name, entry in header.items()
    }


@dataclass
class Layer:
    """Matrices are `[inputs, outputs]`."""

    attention_norm: Tensor
    qkv: Tensor
    output: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor
    cache: Tensor
    """Keys and values, as `[2 * kv_heads, capacity, dim]`."""


class Decoder:
    def __init__(self, capacity: int) -> None:
        config, weights = json.loads(Path("config.json").read_text()), read_weights()
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.dim, self.epsilon = config["head_dim"], config["rms_norm_eps"]
        self.embedding, self.final_norm = weights["model.embed_tokens.weight"], weights["model.norm.weight"]

        def layer(index: int) -> Layer:
            def joined(*names: str) -> Tensor:
                return torch.cat([weights.pop(f"model.layers.{index}.{name}.weight") for name in names]).t()

            return Layer(
                joined("input_layernorm"),
                joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                joined("self_attn.o_proj"),
                joined("post_attention_layernorm"),
                joined("mlp.gate_proj", "mlp.up_proj"),
                joined("mlp.down_proj"),
                self.embedding.new_zeros(2 * self.kv_heads, capacity, self.dim),
            )

        self.layers = [layer(index) for index in range(config["num_hidden_layers"])]
        frequencies = config["rope_theta"] ** (-torch.arange(0, self.dim, 2, dtype=torch.float64) / self.dim)
        angles = torch.arange(capacity).view(-1, 1) * frequencies
        self.cos = angles.cos().repeat(1, 2).to(self.embedding)
        self.signed_sin = torch.cat((-angles.sin(), angles.sin()), -1).to(self.embedding)

    def normalize(self, x: Tensor, weight: Tensor) -> Tensor:
        return torch.rms_norm(x, weight.shape, weight, self.epsilon)

    def attend(self, layer: Layer, x: Tensor, start: int, cos: Tensor, signed_sin: Tensor) -> Tensor:
        count, end = len(x), start + len(x)
        qkv = (x @ layer.qkv).view(count, -1, self.dim).transpose(0, 1)
        qk = qkv[: self.heads + self.kv_heads]
        swapped = qk.roll(self.dim // 2, -1)
        qk.mul_(cos).addcmul_(swapped, signed_sin)
        layer.cache[:, start:end] = qkv[self.heads :]
        q, (k, v) = qkv[None, : self.heads], layer.cache[None, :, :end].chunk(2, 1)
        if count == 1:
            # The heads of a group can be queries of one head, which reads their keys only once.
            return functional.scaled_dot_product_attention(q.view(1, self.kv_heads, -1, self.dim), k, v).reshape(1, -1)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return attended[0].transpose(0, 1).reshape(count, -1)

    def logits(self, ids: Tensor, start: int) -> Tensor:
        """What follows each of `ids`: a whole sequence, or the one token at position `start`."""
        x = functional.embedding(ids, self.embedding)
        cos, signed_sin = self.cos[start : start + len(ids)], self.signed_sin[start : start + len(ids)]
        for layer in self.layers:
            x.addmm_(self.attend(layer, self.normalize(x, layer.attention_norm), start, cos, signed_sin), layer.output)
            gate, up = (self.normalize(x, layer.mlp_norm) @ layer.gate_up).chunk(2, -1)
            x.addmm_(functional.silu(gate).mul_(up), layer.down)
        return functional.linear(self.normalize(x, self.final_norm), self.embedding)


def prepare(request: Request) -> Job:
    """The probes say how far below the best logit each generated token is, in standard deviations of the logits.

    The last probe is for the token of the step that is timed, which is the one half way through the generation.
    """
    prompt, generated = ([int(token) for token in request.text(key).split(",")] for key in ("prompt", "generated"))
    ids = torch.tensor(prompt + generated[:-1], device=DEVICE)
    decoder = Decoder(len(ids))
    logits = decoder.logits(ids, 0)

    def shortfall(position: int, token: int) -> float:
        row = logits[position].float()
        return float((row.max() - row[token]) / row.std())

    middle = len(prompt) + len(generated) // 2
    latest = ids[middle : middle + 1]

    def step() -> Tensor:
        return decoder.logits(latest, middle).argmax()

    call: Call = capture([step]) if GRAPHS else step

    def next_token() -> int:
        """A generator reads each token on the host before it goes on, as Polykern's does."""
        return int(call())

    probes = [shortfall(position, token) for position, token in enumerate(generated, len(prompt) - 1)]
    return Job([next_token], [*probes, shortfall(middle, next_token())])
