"""Receipts in every recurrent family and at three precisions, after 128 tokens of suffix.

python benchmarks/receipts.py [--model ID|DIR|memrig:hybrid]

Without a model it takes a tiny random one of each family.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from memrig import Chat, Host, load_host, plain_text, quantise
from memrig.conformance.tiny import RECURRENT, tiny_host
from memrig_harness.run.models import source_of
from memrig_harness.worlds.admin import contexts
from memrig_replay.active import Machine
from memrig_replay.machine import ModelMachine
from memrig_replay.receipts import RECEIPTS
from memrig_replay.rwkv7 import Rwkv7, random_weights
from memrig_replay.study import SETTLED, study

CONTEXTS = 8


def at_each_precision(load: Callable[[], Host]) -> Iterator[tuple[str, Host]]:
    yield "float32", load()
    host = load()
    yield "bfloat16", Host(host.model.bfloat16(), host.chat.tokenizer)
    host = load()
    for weight in host.model.parameters():
        if weight.ndim > 1:  # rounded row by row, and computed in float32
            for row in weight.view(-1, weight.shape[-1]):
                whole, step = quantise(row)
                row.copy_(whole * step)
    yield "8-bit", Host(host.model, host.chat.tokenizer)


def report(name: str, machine: Machine, chat: Chat) -> None:
    prose = chat.literal(" ".join(text for document in plain_text("test") for text in document))
    studies = []
    for number, context in enumerate(islice(contexts(1337, "receipts"), CONTEXTS)):
        first, target, *rest = (tuple(chat.literal(f"{r.text}\n")) for r in context.records)
        suffix = (*(token for chunk in rest for token in chunk), *prose[number * SETTLED :])
        studies.append(study(machine, [first], target, suffix[:SETTLED]))
    cuts = [result.settled for result in studies]
    frozen = [[cut.frozen[receipt] for cut in cuts] for receipt in RECEIPTS]
    cells = [f"{min(values):.1e} to {max(values):.1e}" for values in frozen]
    cells += [
        f"{statistics.median(cut.native['full'] for cut in cuts):.1e}",
        f"{statistics.median(cut.forcing_ratio or 0 for cut in cuts):.2f}",
        f"{min(cut.native['full'] / cut.floor for cut in cuts):,.0f}",
        f"{statistics.median(result.rechunked for result in studies):.1e}",
        f"{max(cut.identity_error for cut in cuts):.1e}",
        f"{max(cut.replay for result in studies for cut in result.cuts):g}",
    ]
    print(" | ".join([name, *cells]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = parser.parse_args().model
    loaders: dict[str, Callable[[], Host]] = (
        {model: partial(load_host, source_of(model), device="cpu")}
        if model
        else {family: partial(tiny_host, family) for family in RECURRENT}
    )
    columns = ["model", *(f"frozen, {receipt}" for receipt in RECEIPTS), "native residual"]
    columns += ["forcing ratio", "over floor", "rechunking", "identity error", "replay"]
    print(" | ".join(columns))
    for name, load in loaders.items():
        for precision, host in at_each_precision(load):
            report(f"{name}, {precision}", ModelMachine(host), host.chat)
    if not model:
        report("rwkv7, float32", Rwkv7(random_weights(256)), tiny_host().chat)


if __name__ == "__main__":
    main()
