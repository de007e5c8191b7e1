"""Key-value overwrite recall (KVAR): python -m memrig_aerm.kvar

A small recurrent model is trained from scratch to give a key's latest value. No language model
is involved.

    7 BIND 3 41 BIND 9 12 BIND 3 50 22 BIND 9 5 30 QUERY 3      ->  50

Three arms share the recurrence: `recurrence` has it alone, `gate` adds a gate that can hold the
state, and `store` adds an overwrite table too. Training is in floats, with soft gates and an
additive readout. Serving has ternary weights, thresholded gates and a hard select.
"""

import argparse
import random
from collections.abc import Sequence
from itertools import product

import torch
from attrs import frozen
from scipy.stats import binomtest
from torch import Tensor, nn
from torch.nn import functional

CONTENT, WIDTH, CLIP, SELECT = 64, 64, 8.0, 256.0
BIND, QUERY = CONTENT, CONTENT + 1
CELLS = list(product((4, 8), (4, 16, 64)))
"""How many keys an episode binds, and how many tokens follow the target's last binding."""
ARMS = ("recurrence", "gate", "store")


@frozen
class Episode:
    tokens: tuple[int, ...]
    answer: int


def episode(rng: random.Random, keys: int, lag: int) -> Episode:
    target, *others = rng.sample(range(CONTENT), keys)
    values: dict[int, int] = {}

    def bind(key: int) -> list[int]:
        values[key] = rng.choice([value for value in range(CONTENT) if value != values.get(key)])
        return [BIND, key, values[key]]

    earlier = others * 2 + [target] * rng.randint(1, 2)
    tokens: list[int] = []
    for key in rng.sample(earlier, len(earlier)):
        tokens += rng.choices(range(CONTENT), k=rng.randint(0, 1)) + bind(key)
    tokens += bind(target)
    end = len(tokens) + lag
    while len(tokens) < end:
        fits = end - len(tokens) >= 3 and rng.random() < 0.4
        tokens += bind(rng.choice(others)) if fits else [rng.randrange(CONTENT)]
    return Episode((*tokens, QUERY, target), values[target])


def episodes(per_cell: int, seed: str) -> list[list[Episode]]:
    """A list of episodes for each cell."""
    rng = random.Random(seed)
    return [[episode(rng, *cell) for _ in range(per_cell)] for cell in CELLS]


def by_table(tokens: Sequence[int]) -> int:
    """The reference: an overwrite table, written as a program."""
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return {key: value for mark, key, value in triples if mark == BIND}[tokens[-1]]


class Model(nn.Module):
    def __init__(self, arm: str, seed: int) -> None:
        super().__init__()
        self.arm, generator = arm, torch.Generator().manual_seed(seed)

        def normal(*shape: int, std: float) -> nn.Parameter:
            return nn.Parameter(std * torch.randn(shape, generator=generator))

        # Three more columns than the state is wide: the hold, write and read gates.
        self.embedding = normal(QUERY + 1, WIDTH + 3, std=0.3)
        self.recurrence = normal(WIDTH, WIDTH + 3, std=0.5 / WIDTH**0.5)
        self.bias = nn.Parameter(torch.zeros(WIDTH + 3))
        self.readout = normal(WIDTH, CONTENT, std=0.01)
        self.gain = nn.Parameter(torch.tensor(8.0))

    def forward(self, tokens: Tensor, *, ternary: bool = False, hard: bool = False) -> Tensor:
        """[B, CONTENT] scores after the last of [B, T] tokens. -1 pads on the left."""
        embedding, recurrence, readout = (
            _ternary(weight) if ternary else weight
            for weight in (self.embedding, self.recurrence, self.readout)
        )

        def gate(score: Tensor) -> Tensor:
            return (score > 0).float() if hard else score.sigmoid()

        inputs = functional.embedding(tokens.clamp(min=0), embedding) + self.bias
        state, gates = inputs.new_zeros(len(tokens), WIDTH), []
        for step_input, real in zip(
            inputs.unbind(1), (tokens >= 0)[..., None].unbind(1), strict=True
        ):
            candidate, hold, store_gates = torch.addmm(step_input, state, recurrence).split(
                [WIDTH, 1, 2], dim=1
            )
            candidate = candidate.clamp(-CLIP, CLIP)
            state = real * (
                candidate if self.arm == "recurrence" else candidate.lerp(state, gate(hold))
            )
            gates.append(store_gates)
        scores = state @ readout
        if self.arm != "store":
            return scores
        write, read = gate(torch.stack(gates, dim=1)).unbind(2)
        return scores + (SELECT if hard else self.gain) * read[:, -1:] * asked_row(tokens, write)


def asked_row(tokens: Tensor, write: Tensor) -> Tensor:
    """[B, CONTENT] the table's row for the last token, after every write.

    When two content tokens are adjacent, the gate w overwrites the earlier one's row with the
    later one: row <- (1 - w)·row + w·onehot. No other row is ever read, so none is computed.
    """
    keys, values = tokens[:, :-1], tokens[:, 1:]
    write = write[:, 1:] * ((keys == tokens[:, -1:]) & (values < CONTENT))
    survives = functional.pad((1 - write).flip(1).cumprod(1).flip(1)[:, 1:], (0, 1), value=1.0)
    row = write.new_zeros(len(tokens), CONTENT)
    return row.scatter_add(1, values.clamp(0, CONTENT - 1), write * survives)


def _ternary(weight: Tensor) -> Tensor:
    """-1, 0 or 1, times one scale for each column."""
    kept = weight.abs() > 0.7 * weight.abs().mean(0)
    return weight.sign() * kept * (weight.abs() * kept).sum(0) / kept.sum(0).clamp(min=1)


def _batch(batch: Sequence[Episode]) -> tuple[Tensor, Tensor]:
    width = max(len(ep.tokens) for ep in batch)
    tokens = [(-1,) * (width - len(ep.tokens)) + ep.tokens for ep in batch]
    return torch.tensor(tokens), torch.tensor([ep.answer for ep in batch])


def train(arm: str, seed: int, steps: int = 1500, per_cell: int | None = 100) -> Model:
    """Train on a fixed `per_cell` episodes for each cell or, if None, on new ones at every step."""
    model, rng = Model(arm, seed), random.Random(seed)
    cells = episodes(per_cell or 0, f"train {seed}")
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003, fused=True)
    for step in range(steps):
        cell = step % len(CELLS)  # so that a batch's episodes have similar lengths
        drawn = (
            rng.choices(cells[cell], k=32)
            if per_cell
            else [episode(rng, *CELLS[cell]) for _ in range(32)]
        )
        tokens, answers = _batch(drawn)
        torch.autograd.backward(functional.cross_entropy(model(tokens), answers))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return model


@torch.no_grad()
def count_correct(model: Model, batch: Sequence[Episode], **mode: bool) -> int:
    tokens, answers = _batch(batch)
    return int((model(tokens, **mode).argmax(1) == answers).sum())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Key-value overwrite recall, from scratch")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1337, 1338])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--episodes", type=int, default=100, help="for each cell; 0 for endless")
    options = parser.parse_args(arguments)
    for seed in options.seeds:
        held_out = [ep for cell in episodes(34, f"held out {seed}") for ep in cell]
        table = sum(by_table(ep.tokens) == ep.answer for ep in held_out)
        tokens, answers = _batch(held_out)
        ungated = int((asked_row(tokens, torch.ones(tokens.shape)).argmax(1) == answers).sum())
        print(f"seed {seed}: of {len(held_out)} held-out episodes, a written table gets {table},")
        print(f"  and the store with its gates always open, which needs no training, {ungated}")
        for arm in options.arms:
            model = train(arm, seed, options.steps, options.episodes or None)
            figures = []
            for name, ternary, hard in (("float", 0, 0), ("ternary", 1, 0), ("served", 1, 1)):
                count = count_correct(model, held_out, ternary=bool(ternary), hard=bool(hard))
                low, high = binomtest(count, len(held_out)).proportion_ci(method="wilson")
                figures.append(f"{name} {count / len(held_out):.2f} [{low:.2f}, {high:.2f}]")
            print(f"  {arm:<11}", *figures, sep="  ", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)  # the matrix products are too small to gain from more threads
    main()
