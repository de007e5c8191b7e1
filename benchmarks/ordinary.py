"""The baselines: training and decoding as they are ordinarily written, with a forward hook.

Nothing here goes through memrig's engine. Only the tokens and the slot module are shared, so equal
losses and answers are evidence that the tuned path is right.
"""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from memrig import Example, Host
from memrig_kv_anticollapse.module import SlotMemory, concentration
from memrig_kv_anticollapse.settings import KvSettings


def train(
    host: Host, module: SlotMemory, examples: Sequence[Example], settings: KvSettings, seed: int
) -> list[tuple[float, float]]:
    """The loss and the seconds of each epoch of a padded-batch loop."""
    prompts = [host.chat.prompt(example.question) for example in examples]
    replies = [host.chat.reply(example.question, example.reply) for example in examples]
    optimizer = torch.optim.AdamW(module.parameters(), settings.learning_rate, weight_decay=0)
    generator = torch.Generator().manual_seed(seed)
    steps = settings.epochs * -(-len(examples) // settings.batch_size)
    cooling = settings.final_temperature / settings.initial_temperature
    step, epochs, addresses = 0, [], []

    def hook(layer: Any, inputs: Any, hidden: Tensor) -> Tensor:
        temperature = settings.initial_temperature * cooling ** (step / steps)
        addresses.append(module.address(hidden, temperature))
        return hidden + module.read(addresses[-1]).to(hidden.dtype)

    def padded(rows: list[list[int]], value: int) -> Tensor:
        tensors = [torch.tensor(row, device=host.device) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=value)

    with host.model.model.layers[settings.layer].register_forward_hook(hook):
        for _ in range(settings.epochs):
            started, total = time.perf_counter(), 0.0
            order = torch.randperm(len(examples), generator=generator)
            for batch in (indices.tolist() for indices in order.split(settings.batch_size)):
                rows = [prompts[i] + replies[i] for i in batch]
                loss = host.model(
                    input_ids=padded(rows, 0),
                    attention_mask=padded([[1] * len(row) for row in rows], 0),
                    labels=padded([[-100] * len(prompts[i]) + replies[i] for i in batch], -100),
                    use_cache=False,
                ).loss
                last = addresses.pop()[range(len(batch)), [len(prompts[i]) - 1 for i in batch]]
                penalty = settings.spread_weight * concentration(last, settings.spread_slots)
                (loss + penalty).backward()
                torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                scale = min(1.0, (1 - step / steps) / 0.3)
                optimizer.param_groups[0]["lr"] = settings.learning_rate * scale
                optimizer.step()
                optimizer.zero_grad()
                total += loss.item() * sum(len(replies[i]) for i in batch)
                step += 1
            epochs.append((total / sum(map(len, replies)), time.perf_counter() - started))
    return epochs


def generate(
    host: Host, module: SlotMemory | None, layer: int, questions: Sequence[str], limit: int
) -> list[str]:
    """Batched `model.generate`, at the host's batch size."""

    def hook(layer: Any, inputs: Any, hidden: Tensor) -> Tensor:
        if module is None:
            return hidden
        return hidden + module.read(module.address(hidden, module.temperature)).to(hidden.dtype)

    texts = []
    with host.model.model.layers[layer].register_forward_hook(hook):
        for start in range(0, len(questions), host.batch_size):
            prompts = [host.chat.prompt(q) for q in questions[start : start + host.batch_size]]
            batch = host.chat.tokenizer.pad(
                {"input_ids": prompts}, padding_side="left", return_tensors="pt"
            ).to(host.device)
            output = host.model.generate(**batch, max_new_tokens=limit, do_sample=False)
            texts += [host.chat.text(row) for row in output[:, batch.input_ids.shape[1] :].tolist()]
    return texts
