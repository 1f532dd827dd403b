"""Greedy generation with transformers. Prints one JSON object for each prompt, with the keys of `generate --json`."""

import argparse
import json
from collections.abc import Callable
from time import perf_counter

import torch
import transformers
from transformers.modeling_outputs import CausalLMOutputWithPast

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def generate(model: Callable[..., CausalLMOutputWithPast], prompt_ids: list[int], count: int) -> dict[str, object]:
    """A bare loop over the model, which is faster than its `generate` method and ignores the end of the text."""
    cache = transformers.DynamicCache()

    def next_token(tokens: list[int]) -> int:
        logits = model(torch.tensor([tokens]), cache=cache, use_cache=True, logits_to_keep=1).logits
        assert logits is not None
        return int(logits[0, -1].argmax())

    start = perf_counter()
    ids = [next_token(prompt_ids)]
    prefilled = perf_counter()
    while len(ids) < count:
        ids.append(next_token(ids[-1:]))
    return {
        "prompt_ids": prompt_ids,
        "ids": ids,
        "prefill_tokens_per_s": len(prompt_ids) / (prefilled - start),
        "decode_tokens_per_s": (count - 1) / (perf_counter() - prefilled),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--weights", choices=DTYPES, required=True)
    parser.add_argument("--tokens", type=int, required=True)
    parser.add_argument("--warm-up", action="store_true")
    parser.add_argument("prompts", nargs="+")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=DTYPES[options.weights])
    for prompt in options.prompts:
        prompt_ids = tokenizer(prompt)["input_ids"]
        if options.warm_up:
            generate(model, prompt_ids, 4)
        print(json.dumps(generate(model, prompt_ids, options.tokens)))


if __name__ == "__main__":
    with torch.inference_mode():
        main()
