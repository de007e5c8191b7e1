"""Training the hybrid from scratch, on the CPU."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from attrs import frozen
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR
from transformers import AutoConfig, AutoModelForCausalLM

from memrig import Epoch
from memrig_replay.hybrid.corpus import Conversations, build_tokenizer

SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "mlp_layer_types": ["dense"] * 4,
    "linear_num_heads": 2,
    "linear_head_dim": 16,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "kv_lora_rank": 64,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 24,
    "v_head_dim": 32,
    "max_position_embeddings": 8192,
    "initializer_range": 0.05,
    "tie_word_embeddings": True,
    "pad_token_id": None,
    "bos_token_id": None,
}


@frozen
class Stage:
    epochs: int
    rows: int
    length: int
    most_records: int
    plain: bool


# Name lookup is learned abruptly, and only on short conversations. When that happens varies
# with rounding, so a plain stage lasts until its loss is below LEARNED, or its epochs run out.
STAGES = (Stage(12, 32, 96, 3, True), Stage(4, 20, 160, 6, True), Stage(10, 16, 192, 6, False))
EPOCH_STEPS, LEARNED = 100, 0.06
LEARNING_RATE, WARM_STEPS, COOL_STEPS = 1.5e-3, 50, 400
OTHER_WEIGHT = 0.1
"""The weight of the loss on non-answer tokens."""
_CHUNK = 8
"""The reference kernel's cost grows with its chunk size (default 64). The result is the same."""


def train(folder: Path, announce: Callable[[Epoch], None]) -> float:
    """Writes the model and its tokenizer to the folder, and returns the last epoch's loss."""
    tokenizer = build_tokenizer()
    config = AutoConfig.for_model(
        "kimi_linear", vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **SHAPE
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config)
    source = Conversations(tokenizer, seed=0)
    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, betas=(0.9, 0.98), weight_decay=0.05, fused=True
    )
    number, most = 0, sum(stage.epochs for stage in STAGES)
    for stage in STAGES:
        scheduler = LambdaLR(optimizer, partial(_rate, stage, number * EPOCH_STEPS))
        for left in range(stage.epochs, 0, -1):
            loss, started = 0.0, time.perf_counter()
            for _ in range(EPOCH_STEPS):
                on_answers, on_the_rest = _losses(model, source, stage)
                torch.autograd.backward(on_answers + OTHER_WEIGHT * on_the_rest)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
                loss += on_answers.item() / EPOCH_STEPS
            number += 1
            announce(Epoch(number, most, loss, 0.0, time.perf_counter() - started))
            if stage.plain and loss < LEARNED:
                most -= left - 1
                break
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return loss


def _rate(stage: Stage, earlier_steps: int, step: int) -> float:
    """The learning-rate multiplier at this step of a stage."""
    warm = (earlier_steps + step + 1) / WARM_STEPS
    cool = 1 if stage.plain else (stage.epochs * EPOCH_STEPS - step) / COOL_STEPS
    return min(1, warm, cool)


def _losses(model: Any, source: Conversations, stage: Stage) -> tuple[Tensor, Tensor]:
    rows = [
        source.draw(stage.length + 1, stage.most_records, plain=stage.plain)
        for _ in range(stage.rows)
    ]
    tokens, answers = (torch.tensor(column) for column in zip(*rows, strict=True))
    scores = model(input_ids=tokens[:, :-1], use_cache=False, chunk_size=_CHUNK).logits
    loss = functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none")
    scored = answers[:, 1:].flatten()
    return loss[scored].mean(), loss[~scored].mean()
