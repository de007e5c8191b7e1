"""Trains an adapter that memrig ships: python benchmarks/train_helpers.py judge|intents|values

Each is a LoRA on one small cross-encoder, with a head of its own. After a change to either of the
first two, run addressed_weights.py.
"""

import argparse
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import helper_examples
import peft
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from memrig import Judge
from memrig.engine import linear
from memrig_addressed import extraction, intents
from memrig_addressed.intents import Intent

BASE = "cross-encoder/ms-marco-MiniLM-L6-v2"
BATCH, SORTED, WARM_UP = 32, 2048, 20
Example = Sequence[Any]
"""Its texts, and then its label."""


def judge_loss(model: Any, inputs: Any, labels: list[bool]) -> Tensor:
    targets = torch.tensor(labels).float()
    return functional.binary_cross_entropy_with_logits(model(**inputs).logits[:, 0], targets)


def intent_loss(model: Any, inputs: Any, labels: list[str]) -> Tensor:
    targets = torch.tensor([[*Intent].index(Intent(label)) for label in labels])
    return functional.cross_entropy(model(**inputs).logits, targets)


def span_loss(model: Any, inputs: Any, labels: list[tuple[int, int]]) -> Tensor:
    """The head scores each token as a start and an end. The first token stands for no answer."""
    states = model(**inputs, output_hidden_states=True).hidden_states[-1]
    logits = model.classifier(states).masked_fill(inputs["attention_mask"][..., None] == 0, -1e4)
    targets = [
        [inputs.char_to_token(row, place, 1) if end else 0 for place in (start, end - 1)]
        for row, (start, end) in enumerate(labels)
    ]
    return functional.cross_entropy(logits, torch.tensor(targets))


class Recipe(NamedTuple):
    path: Path
    examples: Callable[[Random], Iterable[Example]]
    outputs: int
    loss: Callable[[Any, Any, Any], Tensor]
    epochs: int
    rate: float


RECIPES = {
    "judge": Recipe(Judge.ADAPTER, helper_examples.pairs, 1, judge_loss, 2, 1.5e-3),
    "intents": Recipe(
        intents.ADAPTER, helper_examples.sentences, len(Intent), intent_loss, 4, 7e-4
    ),
    "values": Recipe(extraction.ADAPTER, helper_examples.notes, 2, span_loss, 1, 1e-3),
}


def batches(examples: list[Example], rng: Random) -> Iterator[tuple[Any, list[Any]]]:
    """Of like lengths, so that little is padding."""
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    for start in range(0, len(examples), SORTED):
        *texts, labels = map(list, zip(*examples[start : start + SORTED], strict=True))
        lengths = [*map(len, tokenizer(*texts)["input_ids"])]
        order = sorted(range(len(labels)), key=lengths.__getitem__)
        groups = [order[first : first + BATCH] for first in range(0, len(order), BATCH)]
        for group in rng.sample(groups, len(groups)):
            *parts, own = ([column[n] for n in group] for column in (*texts, labels))
            yield tokenizer(*parts, padding=True, return_tensors="pt"), own


def train(recipe: Recipe, rng: Random) -> Any:
    examples: list[Example] = []
    for _ in range(recipe.epochs):
        drawn = list(recipe.examples(rng))
        examples += rng.sample(drawn, len(drawn))
    model = AutoModelForSequenceClassification.from_pretrained(
        BASE, num_labels=recipe.outputs, ignore_mismatched_sizes=True
    )
    head, model.classifier = model.classifier, None  # what is accelerated must stay frozen
    if linear.is_supported(model):
        linear.accelerate(model)
    model.classifier = head
    targets = r".*\.(query|key|value|dense)"
    config = peft.LoraConfig(task_type="SEQ_CLS", r=16, lora_alpha=32, target_modules=targets)
    model = peft.get_peft_model(model, config).eval()  # without dropout
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    steps, losses = list(batches(examples, rng)), []
    optimizer = torch.optim.AdamW(trained, recipe.rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, 1 - step / len(steps))
    )
    for inputs, labels in steps:
        loss = recipe.loss(model, inputs, labels)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if not len(losses) % 100:
            print(f"{len(losses)}/{len(steps)}: {statistics.fmean(losses[-100:]):.3f}", flush=True)
    return model


def save(model: Any, path: Path) -> None:
    """As `Classifier` reads it. The base's own head shows whether the base has since changed."""
    bare, head = model.base_model.model, model.classifier.modules_to_save["default"]
    original = AutoModelForSequenceClassification.from_pretrained(BASE).classifier.weight
    tensors = {"head": head.weight, "bias": head.bias, "base_head": original}
    for name, module in bare.named_modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            up = module.lora_B["default"].weight * module.scaling["default"]
            tensors[f"{name}.up"] = up.half()
            tensors[f"{name}.down"] = module.lora_A["default"].weight.half()
    save_file(tensors, path, {"base": BASE})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("helper", choices=RECIPES)
    recipe = RECIPES[parser.parse_args().helper]
    torch.manual_seed(0)
    save(train(recipe, Random(0)), recipe.path)


if __name__ == "__main__":
    main()
