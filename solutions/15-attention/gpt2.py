"""Loads a small GPT-2 from the Hugging Face hub, and lets it write with any attention function."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import warpbook
from warpbook import cuda

NAME = "distilbert/distilgpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]


@dataclass(frozen=True)
class Model:
    network: Any
    tokenizer: Any

    def write(
        self, prompt: str, tokens: int, attend: Callable[..., Any] | None = None, cache: bool = True
    ) -> list[str]:
        """Return the tokens that follow the prompt, taking the most likely one each time.

        `attend(q, k, v)` replaces the attention of every layer. Its tensors have the shape (heads, length, width).
        With `cache`, every call after a layer's first has one query, and the keys and values of all the tokens.
        """
        import transformers

        def in_layer(layer: Any, q: Any, k: Any, v: Any, *mask: Any, **settings: Any) -> tuple[Any, None]:
            assert attend  # the batch is one text with no padding, so the only mask is the causal one
            return attend(q[0], k[0], v[0])[None].transpose(1, 2), None

        transformers.AttentionInterface.register("lab15", in_layer)
        self.network.set_attn_implementation("lab15" if attend else "sdpa")
        given = self.tokenizer(prompt, return_tensors="pt").to(self.network.device)
        written = self.network.generate(
            **given, max_new_tokens=tokens, do_sample=False, use_cache=cache, pad_token_id=self.tokenizer.eos_token_id
        )
        return [self.tokenizer.decode(token) for token in written[0, given.input_ids.shape[1] :]]


def load(name: str = NAME) -> Model | None:
    """Load a GPT-2 by its name on the hub, or from a folder. If that cannot be done, say why and return None."""
    try:
        warpbook.require("torch", "transformers")
    except warpbook.MachineError as missing:
        print(missing)
        return None
    warnings.filterwarnings("ignore", "IProgress not found")  # the download's bar is then text, which serves
    import huggingface_hub
    import transformers

    try:
        # With no network this ends at once, or finds an earlier download. from_pretrained would retry for a minute.
        folder = name if Path(name).is_dir() else huggingface_hub.snapshot_download(name, allow_patterns=FILES)
        network = transformers.GPT2LMHeadModel.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError) as error:
        print(
            f"{name} cannot be loaded: {str(error).splitlines()[0]}\n"
            "On a machine that reaches huggingface.co, run\n"
            f"    hf download {NAME} {' '.join(FILES)} --local-dir distilgpt2\n"
            'Put that folder beside this notebook, and call gpt2.load("distilgpt2"). No points depend on it.'
        )
        return None
    return Model(network.to("cuda" if cuda.on_gpu() else "cpu"), tokenizer)
