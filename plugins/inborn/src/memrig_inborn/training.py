"""Training the model and its heads together, from random weights.

The true addresses drive the store, and the heads learn to emit them. No gradient crosses the store.
"""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from attrs import frozen
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR
from transformers import AutoModelForCausalLM, MistralConfig

from memrig import Epoch
from memrig_inborn import dialogues
from memrig_inborn.dialogues import Row
from memrig_inborn.heads import FILE, Heads, read_layer

SIZE, DEPTH, CONTEXT, WINDOW = 96, 3, 256, 48
"""A token attends to the last WINDOW tokens alone, which is about one turn."""
ROWS, EPOCH_STEPS = 8, 100
LEARNING_RATE, WARM_STEPS, COOL_SHARE = 3e-3, 50, 0.4


@frozen
class Recipe:
    steps: int = 1500
    seed: int = 0
    store: bool = True
    """False trains the twin. It has the same heads and loss, reads nothing, and attends to all."""
    device: str = "cpu"


def train(folder: Path, recipe: Recipe, announce: Callable[[Epoch], None]) -> None:
    """Writes the model, its tokenizer and its heads to the folder."""
    tokenizer = dialogues.build_tokenizer()
    model, heads = untrained(tokenizer, recipe)
    parameters = [*model.parameters(), *heads.parameters()]
    optimizer = torch.optim.AdamW(
        parameters, LEARNING_RATE, (0.9, 0.98), weight_decay=0.1, fused=True
    )

    def rate(step: int) -> float:
        return min(1, (step + 1) / WARM_STEPS, (1 - step / recipe.steps) / COOL_SHARE)

    scheduler, rows = LambdaLR(optimizer, rate), dialogues.rows(tokenizer, recipe.seed, CONTEXT + 1)
    starts = range(0, recipe.steps, EPOCH_STEPS)
    for number, start in enumerate(starts, 1):
        losses, started = [], time.perf_counter()
        for _ in range(min(EPOCH_STEPS, recipe.steps - start)):
            with torch.enable_grad():
                on_text, on_roles = _losses(model, heads, [*islice(rows, ROWS)], recipe)
                torch.autograd.backward(on_text + on_roles)
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            losses.append(torch.stack([on_text, on_roles]).detach())
        text, roles = torch.stack(losses).mean(0).tolist()
        announce(Epoch(number, len(starts), text, roles, time.perf_counter() - started))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    safetensors.torch.save_file(heads.state_dict(), folder / FILE)


def untrained(tokenizer: Any, recipe: Recipe) -> tuple[Any, Heads]:
    config = MistralConfig(
        vocab_size=len(tokenizer),
        hidden_size=SIZE,
        intermediate_size=2 * SIZE,
        num_hidden_layers=DEPTH,
        num_attention_heads=3,
        num_key_value_heads=3,
        sliding_window=WINDOW if recipe.store else None,
        max_position_embeddings=16 * CONTEXT,
        initializer_range=0.05,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        model, heads = AutoModelForCausalLM.from_config(config), Heads(SIZE)
    return model.to(recipe.device), heads.to(recipe.device)


def _losses(model: Any, heads: Heads, rows: Sequence[Row], recipe: Recipe) -> tuple[Tensor, Tensor]:
    tokens, weights, signals = (
        torch.tensor([getattr(row, name)[: CONTEXT + 1] for row in rows], device=recipe.device)
        for name in ("tokens", "weights", "signals")
    )
    words = tokens.new_tensor([(b, *word) for b, row in enumerate(rows) for word in row.words])
    words, seen = words.view(-1, 5), []

    def read(module: Any, inputs: Any, hidden: Tensor) -> Tensor:
        seen.append(hidden[words[:, :1], words[:, 1:4]])
        if not recipe.store:
            return hidden
        # Where the signal is TOKEN, the store holds the very token that comes next.
        return hidden + heads.reading(signals[:, :-1], model.get_input_embeddings()(tokens[:, 1:]))

    with model.model.layers[read_layer(DEPTH)].register_forward_hook(read):
        logits = model(input_ids=tokens[:, :-1], use_cache=False).logits
    errors = functional.cross_entropy(
        logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none"
    )
    on_roles = functional.cross_entropy(heads.scores(seen[0]), words[:, 4], reduction="sum")
    return errors @ weights[:, 1:].flatten() / weights[:, 1:].sum(), on_roles / max(len(words), 1)
