"""Trains the two adapters that memrig ships: python benchmarks/train_helpers.py judge|intents

Each is a LoRA on a small cross-encoder, and is written to its package in half precision. After a
change to either, run addressed_weights.py.
"""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

import helper_examples
import peft
import torch
from safetensors.torch import save_file
from torch.nn import functional
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from memrig import Judge
from memrig.engine import linear
from memrig_addressed.intents import ADAPTER, Intent

BASE = "cross-encoder/ms-marco-MiniLM-L6-v2"
BATCH, SORTED, WARM_UP = 32, 2048, 20
RECIPES = {"judge": (2, 1.5e-3), "intents": (4, 7e-4)}
"""Epochs, and the learning rate."""


def batches(tokenizer: Any, examples: list[Sequence[Any]], rng: Random) -> Iterator[Any]:
    """Of like lengths, so that little is padding. An example is its texts and then its label."""
    for start in range(0, len(examples), SORTED):
        *texts, labels = map(list, zip(*examples[start : start + SORTED], strict=True))
        encoded = tokenizer(*texts)
        order = sorted(range(len(labels)), key=lambda n: len(encoded["input_ids"][n]))
        groups = [order[first : first + BATCH] for first in range(0, len(order), BATCH)]
        for group in rng.sample(groups, len(groups)):
            inputs = {key: [rows[n] for n in group] for key, rows in encoded.items()}
            yield tokenizer.pad(inputs, return_tensors="pt"), torch.tensor(labels)[group]


def train(base: str, examples: list[Sequence[Any]], outputs: int, rate: float, rng: Random) -> Any:
    model = AutoModelForSequenceClassification.from_pretrained(
        base, num_labels=outputs, ignore_mismatched_sizes=True
    )
    head, model.classifier = model.classifier, None  # what is accelerated must stay frozen
    if linear.is_supported(model):
        linear.accelerate(model)
    model.classifier = head
    targets = r".*\.(query|key|value|dense)"
    config = peft.LoraConfig(task_type="SEQ_CLS", r=16, lora_alpha=32, target_modules=targets)
    model = peft.get_peft_model(model, config).eval()  # without dropout
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    steps, losses = list(batches(AutoTokenizer.from_pretrained(base), examples, rng)), []
    optimizer = torch.optim.AdamW(trained, rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, 1 - step / len(steps))
    )
    for inputs, labels in steps:
        logits = model(**inputs).logits
        if outputs == 1:
            loss = functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float())
        else:
            loss = functional.cross_entropy(logits, labels)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if not len(losses) % 100:
            print(f"{len(losses)}/{len(steps)}: {statistics.fmean(losses[-100:]):.3f}", flush=True)
    return model


def save(model: Any, base: str, path: Path) -> None:
    """As `Classifier` reads it. The base's own head shows whether the base has since changed."""
    bare, head = model.base_model.model, model.classifier.modules_to_save["default"]
    original = AutoModelForSequenceClassification.from_pretrained(base).classifier.weight
    tensors = {"head": head.weight, "bias": head.bias, "base_head": original}
    for name, module in bare.named_modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            up = module.lora_B["default"].weight * module.scaling["default"]
            tensors[f"{name}.up"] = up.half()
            tensors[f"{name}.down"] = module.lora_A["default"].weight.half()
    save_file(tensors, path, {"base": base})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("helper", choices=("judge", "intents"))
    parser.add_argument("--base", default=BASE)
    parser.add_argument("--out", type=Path, help="in place of the shipped one")
    options, rng = parser.parse_args(), Random(0)
    torch.manual_seed(0)
    judge, examples = options.helper == "judge", list[Sequence[Any]]()
    epochs, rate = RECIPES[options.helper]
    for _ in range(epochs):
        drawn: list[Sequence[Any]] = (
            [*helper_examples.pairs(rng)]
            if judge
            else [(s, [*Intent].index(Intent(i))) for s, i in helper_examples.sentences(rng)]
        )
        examples += rng.sample(drawn, len(drawn))
    model = train(options.base, examples, 1 if judge else len(Intent), rate, rng)
    save(model, options.base, options.out or (Judge.ADAPTER if judge else ADAPTER))


if __name__ == "__main__":
    main()
