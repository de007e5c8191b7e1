"""The trainer's further ways to learn, against the whole model run on one text at a time."""

import attrs
import pytest
import torch
from torch.nn import functional

from memrig import (
    CheckError,
    Example,
    Host,
    MechanismError,
    MlpSite,
    Plugin,
    ProjectionSite,
    ResidualSite,
    Shared,
    WeightsSite,
    mean_cross_entropy,
)
from memrig.conformance import tiny_host
from memrig.engine.layers import module_at
from memrig.training import vectors

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
EXAMPLES = [
    Example("Where does Ada live?", "Oslo."),
    Example("Where does Ada work?", "In Rome."),
    Example("Where does Ada work?", "In Rimini."),
    Example("Hi", "Hello"),
]
FAMILIES = {
    "llama": {},
    "gpt2": {},
    "gpt_neox": {},
    "gptj": {"rotary_dim": 4},
    "gemma3_text": {"sliding_window": 9},
    "mistral": {"sliding_window": 9},
    "qwen3_5_text": {},
}
SITES = [
    ResidualSite(1),
    ResidualSite(3),
    MlpSite(3),
    ProjectionSite(0, "mlp.up"),
    ProjectionSite(2, "mlp.down"),
    ProjectionSite(1, "attention.output"),
]


def trainer_of(host, sites=(), read=None):
    return Shared(host, Plugin).trainer(sites, read)


def alone(host, site, text, change):
    """The reply's cross-entropy, with `change(x, y)` as the site's output from the text's start."""

    def hook(module, inputs, output):
        y = output[0] if isinstance(output, tuple) else output
        y = torch.cat([y[0, : text.start], change(inputs[0][0, text.start :], y[0, text.start :])])
        return (y[None], *output[1:]) if isinstance(output, tuple) else y[None]

    ids = torch.tensor([text.prompt + text.reply[:-1]], device=host.device)
    with module_at(host.model, site).register_forward_hook(hook):
        logits = host.model(ids, use_cache=False).logits[0, -len(text.reply) :]
    return functional.cross_entropy(logits, ids.new_tensor(text.reply))


@pytest.mark.parametrize("site", SITES, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_rerun_gives_the_whole_models_loss_and_gradient(family, site):
    host = tiny_host(family, **FAMILIES[family])
    texts = [host.chat.tokens(example) for example in EXAMPLES]
    texts[0] = attrs.evolve(texts[0], start=0 if family == "gpt2" else texts[0].start + 3)
    held = trainer_of(host).above(site, texts)
    shape = held.inputs.shape[1], held.outputs.shape[1]
    weight = 0.02 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    weight.requires_grad_()
    for chosen in ([0, 1, 2, 3], [2, 0]):
        ours = mean_cross_entropy(held.scores(held.inputs @ weight, chosen))
        each = [alone(host, site, texts[n], lambda x, y: y + x @ weight) for n in chosen]
        expected = torch.stack(each).mean()
        torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(loss, weight)[0] for loss in (ours, expected)]
        assert torch.sub(*gradients).norm() <= 1e-3 * gradients[1].norm()


@pytest.mark.parametrize("layer", [0, 1, 3])
def test_a_rerun_has_the_memorys_weights_once(layer):
    host, changed, site = tiny_host(), tiny_host(), ProjectionSite(1, "mlp.down")
    name = f"model.layers.{layer}.mlp.down_proj"
    update = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
    changed.model.get_submodule(name).weight += update
    held = trainer_of(host, [WeightsSite((name,))], lambda q: {name: update}).above(site, EXAMPLES)
    ours = [text.logits for text in held.scores(torch.zeros_like(held.outputs))]
    expected = changed.bare(changed.plain).logits(EXAMPLES)
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("step_tokens", [20, 768])
@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("site", [ResidualSite(1), ProjectionSite(1, "mlp.down", True)], ids=str)
def test_vectors_in_a_batch_equal_one_at_a_time(site, tuned, step_tokens, device, monkeypatch):
    monkeypatch.setitem(vectors.STEP_TOKENS, device, step_tokens)
    tiny = tiny_host()
    host = Host(tiny.model.to(device), tiny.chat.tokenizer, tuned=tuned)
    texts = [host.chat.tokens(example) for example in EXAMPLES]
    at_ada = [attrs.evolve(t, start=host.chat.span(t.prompt, "Ada")[-1]) for t in texts[:3]]
    # The first vector's texts share its token, and the second's opens just as they do.
    groups = [at_ada[:2], at_ada[2:], [attrs.evolve(texts[3], start=len(texts[3].prompt) - 1)]]
    initial = torch.randn(3, 32, generator=torch.Generator().manual_seed(0)).to(device)
    limits, replace = torch.tensor([100.0, 5.0, 100.0]), getattr(site, "replace", False)

    def one(group, start, limit, stop):
        vector, losses = start.clone().requires_grad_(), []
        optimizer = torch.optim.Adam([vector], 0.2)

        def change(x, y):
            return torch.cat([(vector if replace else y[0] + vector)[None], y[1:]])

        for _ in range(6):
            loss = torch.stack([alone(host, site, text, change) for text in group]).mean()
            losses.append(loss.item())
            if loss < stop:
                break
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            vector.data *= min(1, limit / vector.norm().item())
        return vector.detach(), losses

    cases = list(zip(groups, initial, limits.tolist(), strict=True))
    lowest = min((one(*case, 0)[1] for case in cases), key=lambda losses: losses[3])
    stop = (lowest[2] + lowest[3]) / 2
    expected, losses = zip(*(one(*case, stop) for case in cases), strict=True)
    assert len(set(map(len, losses))) > 1  # one did stop while another went on
    ours = trainer_of(host).fit_vectors(
        site, groups, initial, steps=6, learning_rate=0.2, stop_below=stop, max_norms=limits
    )
    torch.testing.assert_close(ours, torch.stack(expected), atol=5e-3, rtol=0)


def test_vectors_that_diverge_or_lack_texts_are_named(host):
    trainer, text = trainer_of(host), host.chat.tokens(EXAMPLES[0])
    recipe = {"steps": 1, "learning_rate": 1}
    with pytest.raises(CheckError, match="diverged"):
        trainer.fit_vectors(ResidualSite(1), [[text]], torch.full((1, 32), torch.nan), **recipe)
    with pytest.raises(MechanismError, match="one or more texts"):
        trainer.fit_vectors(ResidualSite(1), [[]], torch.zeros(1, 32), **recipe)
    with pytest.raises(MechanismError, match="start must be in it"):
        trainer.above(ResidualSite(1), [attrs.evolve(text, start=len(text.prompt))])


def fitted(host, examples, **keywords):
    bias, epochs = torch.zeros(32, requires_grad=True), []
    trainer = trainer_of(host, [ResidualSite(1)], lambda query: bias.expand_as(query.hidden))
    trainer.fit(
        [bias], examples, epochs=3, learning_rate=0.1, after_epoch=epochs.append, **keywords
    )
    return [epoch.loss for epoch in epochs]


def test_plain_text_is_scored_whole_and_outside_the_chat_format(host):
    ids = torch.tensor([[*host.chat.literal("Ada lives in Oslo."), host.chat.end]])
    losses = fitted(host, ["Ada lives in Oslo."])
    assert losses[0] == pytest.approx(host.model(ids, labels=ids).loss.item(), rel=1e-4)
    assert losses[-1] < losses[0]


def test_a_loss_of_ones_own_gets_each_examples_scores_and_is_minimised(host):
    examples = [*EXAMPLES, "Plain text."]

    def unlearning(scored):
        for text in scored:
            assert tuple(text.targets.tolist()) == host.chat.tokens(examples[text.index]).reply
        return -mean_cross_entropy(scored)

    losses = fitted(host, examples, loss=unlearning)
    assert 0 > losses[0] > losses[-1]
