"""The editors' writes as they are ordinarily coded: the whole model, for one edit at a time.

Nothing here goes through memrig's engine. Each function takes an attached, empty editor for its
settings, scales and tokens, and returns the tensor that the editor itself should come to.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from memrig import GENERIC_PROMPTS, Example, Host, Tokens
from memrig.engine.layers import module_at
from memrig_editors.editor import Edit
from memrig_editors.memit import RIDGE

Change = Callable[[Tensor, Tensor], Tensor]
"""From a module's [B, S, in] input and its output to a new output."""


def forward(host: Host, texts: Sequence[Tokens], changes: dict[Any, Change]) -> Tensor:
    """[B, S, V] logits of a right-padded batch."""
    rows = [torch.tensor(text.prompt + text.reply[:-1], device=host.device) for text in texts]
    hooks = [
        module_at(host.model, site).register_forward_hook(lambda _, x, y, f=change: f(x[0], y))
        for site, change in changes.items()
    ]
    mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
    output = host.model(pad_sequence(rows, batch_first=True), attention_mask=mask, use_cache=False)
    for hook in hooks:
        hook.remove()
    logits: Tensor = output.logits
    return logits


def error(logits: Tensor, texts: Sequence[Tokens]) -> Tensor:
    losses = (
        functional.cross_entropy(
            row[len(text.prompt) - 1 :][: len(text.reply)].float(),
            torch.tensor(text.reply, device=row.device),
        )
        for row, text in zip(logits, texts, strict=False)
    )
    return torch.stack([*losses]).mean()


def put(texts: Sequence[Tokens], vector: Tensor, *, add: bool) -> Change:
    def change(x: Tensor, y: Tensor) -> Tensor:
        where = torch.arange(len(texts)), torch.tensor([text.start for text in texts])
        return y.index_put(where, vector.to(y.dtype), accumulate=add)

    return change


def seen(
    host: Host, texts: Sequence[Tokens], site: Any, changes: dict[Any, Change]
) -> list[Tensor]:
    """The site's input and output."""
    both: list[Tensor] = []

    def keep(x: Tensor, y: Tensor) -> Tensor:
        both.extend([x.float(), y.float()])
        return y

    forward(host, texts, changes | {site: keep})
    return both


def from_question(texts: Sequence[Tokens], added: Callable[[Tensor], Tensor]) -> Change:
    def change(x: Tensor, y: Tensor) -> Tensor:
        later = torch.arange(x.shape[1]) >= torch.tensor([[text.start] for text in texts])
        return y + (added(x.float()) * later[..., None].to(y.device)).to(y.dtype)

    return change


def grace(editor: Any, facts: Sequence[Edit]) -> Tensor:
    host, settings, values = editor.host, editor.settings, []
    size = host.projection(editor.site).outputs
    unit = editor.scales.output / size**0.5
    for example in (example for fact in facts for example in fact.examples):
        entry = {"questions": [example.question], "reply": example.reply}
        texts = editor._texts(entry)
        value = (unit * editor._uniform(entry, size)).to(host.device).requires_grad_()
        optimizer = torch.optim.Adam([value], settings.learning_rate * unit)
        for _ in range(settings.steps):
            loss = error(forward(host, texts, {editor.site: put(texts, value, add=False)}), texts)
            if loss < settings.stop_below:
                break
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        values.append(value.detach())
    return torch.stack(values)


def memit(editor: Any, facts: Sequence[Edit]) -> Tensor:
    """Each fact must have one example. Returns the highest layer's update."""
    host, prefixes = editor.host, editor.prefixes(editor.settings.prefixes)
    groups = [editor._at_subject(fact, fact.examples[0], prefixes) for fact in facts]
    targets = torch.stack([_target(editor, *pair) for pair in zip(facts, groups, strict=True)])
    changes: dict[Any, Change] = {}
    for done, site in enumerate(editor.edited):
        keys, states = [], []
        for texts in groups:
            inputs = seen(host, texts, site, changes)[0]
            own, *behind = (inputs[n, text.start] for n, text in enumerate(texts))
            keys.append((own + torch.stack(behind or [own]).mean(0)) / 2)
            states.append(seen(host, texts[:1], editor.top, changes)[1][0, texts[0].start])
        k = torch.stack(keys).double().T
        r = (targets - torch.stack(states)).double().T / (len(editor.edited) - done)
        moments = editor.statistics[site]
        vectors, values = moments.eigenvectors.to(k), moments.eigenvalues.to(k)
        moment = vectors * (values + RIDGE * values.median()) @ vectors.T
        weight = editor.settings.preservation * len(values)
        update: Tensor = (r @ torch.linalg.solve(weight * moment + k @ k.T, k).T).float()
        changes[site] = lambda x, y, update=update: y + (x.float() @ update.T).to(y.dtype)  # type: ignore[misc]
    return update


def _target(editor: Any, fact: Edit, copies: list[Tokens]) -> Tensor:
    host, settings = editor.host, editor.settings
    prompt = host.chat.prompt(fact.subject)
    alone = Tokens(tuple(prompt), start=host.chat.span(prompt)[-1])
    texts = [*copies, alone]
    state = seen(host, copies[:1], editor.top, {})[1][0, copies[0].start]
    delta, before = torch.zeros_like(state).requires_grad_(), None
    rate = settings.learning_rate * editor.scales.residual / len(state) ** 0.5
    optimizer = torch.optim.Adam([delta], rate)
    for _ in range(settings.steps):
        logits = forward(host, texts, {editor.top: put(texts, delta, add=True)})
        now = logits[-1, alone.start].float().log_softmax(-1)
        before = now.detach() if before is None else before
        loss = error(logits, copies) + settings.kl * (now.exp() * (now - before)).sum()
        loss = loss + settings.decay * delta.norm() / state.norm() ** 2
        if loss < settings.stop_below:
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        delta.data *= (settings.max_norm * state.norm() / delta.data.norm()).clamp(max=1)
    return state + delta.detach()


def wise(editor: Any, facts: Sequence[Edit]) -> Tensor:
    """For fewer edits than fill a side matrix."""
    host, settings, scales = editor.host, editor.settings, editor.scales
    side = torch.zeros(editor.size.outputs, editor.size.inputs, device=host.device)
    draws = torch.rand(side.shape, generator=torch.Generator().manual_seed(editor.seed))
    mask, beta = (draws < settings.mask).to(side), settings.margin
    changes: list[Tensor] = []

    def added(x: Tensor) -> Tensor:
        changes.append(x @ side.T)
        return changes[-1]

    side.requires_grad_()
    for number, example in enumerate(x for fact in facts for x in fact.examples):
        copies = editor.copies(example, editor.prefixes(settings.prefixes))
        unrelated = GENERIC_PROMPTS[number * 101 % len(GENERIC_PROMPTS)]
        texts = [*copies, host.chat.tokens(Example(unrelated, ""))]
        for _ in range(settings.steps):
            logits = forward(host, texts, {editor.site: from_question(texts, added)})
            norms = changes.pop().norm(dim=-1) / scales.residual
            s, s_u = (norms[n, list(host.chat.span(texts[n].prompt))].mean() for n in (0, -1))
            margins = (s_u - beta / 4).relu() + (beta - s).relu() + (beta / 2 - s + s_u).relu()
            if (loss := error(logits, copies) + margins / beta) < settings.stop_below:
                break
            (gradient,) = torch.autograd.grad(loss, side)
            side.data -= settings.learning_rate * scales.weight**2 * gradient * mask
            side.data.clamp_(-settings.max_change, settings.max_change)
    return side.detach()[None]


def memoir(editor: Any, facts: Sequence[Edit]) -> Tensor:
    host, settings, unit = editor.host, editor.settings, editor.scales.weight
    matrix = torch.zeros(editor.size.inputs, editor.size.outputs, device=host.device)
    generator = torch.Generator().manual_seed(editor.seed)
    permutation = torch.randperm(len(matrix), generator=generator).to(host.device)
    matrix.requires_grad_()
    for example in (example for fact in facts for example in fact.examples):
        texts = editor.copies(example, editor.prefixes(settings.prefixes))
        inputs = seen(host, texts[:1], editor.site, {})[0]
        mean = inputs[0, list(host.chat.span(texts[0].prompt))].mean(0)
        largest = (mean - editor.scales.means.mean(0)).abs().topk(editor.active).indices
        mask = torch.zeros_like(mean).index_fill(0, permutation[largest], 1)
        change = from_question(texts, lambda x, mask=mask: (x * mask) @ matrix)  # type: ignore[misc]
        for _ in range(settings.steps):
            loss = error(forward(host, texts, {editor.site: change}), texts)
            if loss < settings.stop_below:
                break
            gradient = unit * torch.autograd.grad(loss, matrix)[0]
            matrix.data -= settings.learning_rate * unit * gradient / gradient.norm().clamp(min=1)
    return matrix.detach()


LOOPS = {"grace": grace, "memit": memit, "wise": wise, "memoir": memoir}
