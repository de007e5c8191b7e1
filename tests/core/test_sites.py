"""Projection and router sites, dense weights, and activations, against plain forward hooks."""

import attrs
import pytest
import torch

import memrig
from memrig import (
    Address,
    Example,
    Host,
    InputError,
    MechanismError,
    Memory,
    Plugin,
    ProjectionSite,
    PromptSite,
    Reading,
    ResidualSite,
    RouterSite,
    Shared,
    WeightsSite,
    hookimpl,
)
from memrig.conformance import check, tiny_host

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
FAMILIES = {
    "llama": {},
    "qwen3": {},
    "gpt2": {},
    "gpt_neox": {},
    "gptj": {"rotary_dim": 4},
    "phi3": {},
    "gemma3_text": {},
    "olmo2": {},
}
EXAMPLES = [
    Example("Where does Ada live?", "Oslo."),
    Example("Where does Ada work, then?", "In Rome."),
    Example("Hi", "Hello"),
]


def whole(host, example):
    text = host.chat.tokens(example)
    return torch.tensor([text.prompt + text.reply[:-1]], device=host.device), len(text.reply)


def hooked(host, name, hook, example):
    ids, scored = whole(host, example)
    with host.model.get_submodule(name).register_forward_hook(hook):
        return host.model(ids).logits[0, -scored:]


def reading(site, read):
    class Reader(Plugin):
        @hookimpl
        def attach(self):
            return [site]

        @hookimpl
        def write(self):
            pass

        @hookimpl
        def address(self):
            return Address()

        @hookimpl
        def read(self, query):
            return read(query)

    return Reader


def on_both_paths(memory, examples=EXAMPLES):
    for path in (memory.host.path, memory.host.plain):
        for stepwise in (False, True):
            yield attrs.evolve(memory.runner, path=path).logits(examples, stepwise=stepwise)


@pytest.mark.parametrize("family", FAMILIES)
def test_portable_names_find_the_same_roles_in_each_family(family):
    host = tiny_host(family, **FAMILIES[family])
    up, down, out = (
        host.projection(ProjectionSite(1, name))
        for name in ("mlp.up", "mlp.down", "attention.output")
    )
    assert (up.inputs, down.outputs, out.outputs) == (32, 32, 32)
    assert up.outputs in (down.inputs, 2 * down.inputs) and down.inputs > 32  # noqa: PT018
    own = down.name.partition(".1.")[2]
    assert host.projection(ProjectionSite(1, own)) == down


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("name", ["mlp.up", "mlp.down", "attention.output"])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_projection_is_changed_only_where_the_mask_says(family, name, replace, device):
    tiny = tiny_host(family)
    host, site = Host(tiny.model.to(device), tiny.chat.tokenizer), ProjectionSite(1, name, replace)

    def value(x, y):
        return y.flip(-1) + x.mean(-1, keepdim=True)

    plugin = reading(site, lambda q: Reading(value(q.hidden, q.output), mask=q.step % 2 == 0))
    memory = Memory(host, plugin)
    memory.gate = 0.5
    expected = []
    for example in EXAMPLES:

        def hook(module, inputs, y, last=len(host.chat.prompt(example.question)) - 1):  # noqa: B008
            y = y.clone()
            kept = 0.5 if replace else 1
            y[:, last::2] = kept * y[:, last::2] + 0.5 * value(inputs[0], y)[:, last::2]
            return y

        expected.append(hooked(host, host.projection(site).name, hook, example))
    for logits in on_both_paths(memory):
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(expected[0], host.bare().logits(EXAMPLES)[0], atol=0.01)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_dense_update_equals_changing_the_weight(family):
    host, changed = tiny_host(family), tiny_host(family)
    name, inputs, outputs = host.projection(ProjectionSite(2, "mlp.down"))
    update = torch.randn(outputs, inputs, generator=torch.Generator().manual_seed(0))
    changed.model.get_submodule(name).weight += update.T if family == "gpt2" else update
    expected = changed.bare(changed.plain).logits(EXAMPLES)
    memory = Memory(host, reading(WeightsSite((name,)), lambda q: Reading({name: update})))
    for logits in on_both_paths(memory):
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-3)


def routed(from_question):
    class Routed(Plugin):
        """Reads, at every token, by a figure that needs the question's end."""

        @hookimpl
        def attach(self):
            self.router = RouterSite(ProjectionSite(2, "mlp.down"), from_question)
            return [self.router, ResidualSite(0)]

        @hookimpl
        def write(self):
            pass

        @hookimpl
        def address(self, query):
            if query.site != self.router:
                return Address()
            totals = query.hidden.sum(-1).where(query.question_mask, 0).sum(1)
            return Address(keys=[[round(total) or None] for total in totals.tolist()])

        @hookimpl
        def read(self, query):
            if query.site == self.router:
                return Reading()
            keys = [[key or 0] for (key,) in query.upstream[self.router].keys]
            return Reading(
                query.hidden.roll(1, -1) * query.hidden.new_tensor(keys).sin()[..., None]
            )

    return Routed


@pytest.mark.parametrize("from_question", [False, True])
def test_a_route_comes_from_the_bare_question_and_reaches_every_token(host, from_question):
    expected, keys = [], []
    for example in EXAMPLES:
        span, seen = host.chat.span(host.chat.prompt(example.question)), []
        name = "model.layers.2.mlp.down_proj"
        hooked(host, name, lambda m, inputs, y, seen=seen: seen.append(inputs[0]), example)
        keys.append(round(seen[0][0, span.start : span.stop].sum().item()))

        def hook(module, inputs, y, key=keys[-1], start=span.start * from_question):
            change = y.roll(1, -1) * torch.tensor(key).sin()
            change[:, :start] = 0
            return y + change

        expected.append(hooked(host, "model.layers.0", hook, example))
    assert len(set(keys)) == 3
    memory = Memory(host, routed(from_question))
    for logits in on_both_paths(memory):
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-3)
    replies = memory.generate([x.question for x in EXAMPLES], max_new_tokens=3, trace=True)
    assert [[a.key for a in r.accesses if a.site == "router"] for r in replies] == [
        [k] for k in keys
    ]
    for name in ("causal", "batch", "paths", "gate_zero"):
        check(name, routed(from_question))


def test_the_callers_generate_follows_a_router(host):
    prompt = torch.tensor([host.chat.prompt(EXAMPLES[0].question)])
    (ours,) = Memory(host, routed(True)).generate([EXAMPLES[0].question], max_new_tokens=6)
    assert ours.tokens != host.bare().generate([EXAMPLES[0].question], 6)[0].tokens
    with memrig.attach(host.model, host.chat.tokenizer, routed(True)):
        theirs = host.model.generate(prompt, max_new_tokens=6, do_sample=False)
    assert tuple(theirs[0, prompt.shape[1] :].tolist()) == ours.tokens


@pytest.mark.parametrize("tuned", [True, False])
def test_activations_are_those_of_each_text_alone(tuned):
    host = tiny_host(tuned=tuned)
    host.batch_size, texts = 2, [*EXAMPLES, "Plain text."]
    names = ["model.layers.1.mlp.up_proj", "model.layers.2.input_layernorm", "model.embed_tokens"]
    found = host.activations(texts, [ProjectionSite(1, "mlp.up"), *names[1:]])
    for text, activations in zip(texts, found, strict=True):
        for name, ours in zip(names, activations, strict=True):
            seen = []
            hooked(host, name, lambda m, x, y, seen=seen: seen.extend([x[0][0], y[0]]), text)
            torch.testing.assert_close(ours.input.squeeze(-1), seen[0], atol=1e-4, rtol=1e-4)
            torch.testing.assert_close(ours.output, seen[1], atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match="not run at every token"):
        list(host.activations(EXAMPLES, ["lm_head"]))


@pytest.mark.parametrize(
    ("question", "phrase", "found"),
    [
        ("Is Al also Al's friend?", "al", "Al"),
        ("Who is José  Núñez?", "josé núñez", "José  Núñez"),
        ("山田さんの町は？", "山田", "山田"),  # noqa: RUF001
        ("What is C++ (1985)?", "C++ (1985)", "C++ (1985)"),
        ("Who?", "system", ""),
        ("Who?", " ", ""),
    ],
)
@pytest.mark.parametrize("template", [True, False])
def test_a_span_ends_on_the_phrases_last_token(question, phrase, found, template):
    chat = tiny_host(template=template).chat
    prompt = chat.prompt(question)
    span = chat.span(prompt, phrase)
    assert bool(span) == bool(found)
    if found:
        opening = question[: question.rindex(found) + len(found)]
        assert chat.tokenizer.decode(prompt[: span.stop]).endswith(opening)


def test_statistics_are_the_second_moment_and_are_cached(host, monkeypatch):
    texts, site = ["Some plain text.", "And some more of it."], ProjectionSite(1, "mlp.down")
    inputs = torch.cat([a.input for (a,) in host.activations(texts, [site])])
    (first,) = Shared(host, Plugin).statistics(texts, [site])
    moment = first.eigenvectors * first.eigenvalues @ first.eigenvectors.T
    torch.testing.assert_close(moment, inputs.T @ inputs / len(inputs), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(first.mean, inputs.mean(0))
    (other,) = Shared(host, Plugin).statistics(texts[:1], [site])
    assert not torch.equal(other.mean, first.mean)
    monkeypatch.setattr(Host, "activations", None)
    assert torch.equal(Shared(host, Memory).statistics(texts, [site])[0].mean, first.mean)


def test_samples_do_not_depend_on_who_filled_the_cache(host, monkeypatch, tmp_path):
    single = Host(host.model, host.chat.tokenizer, batch_size=1)
    Shared(single, Plugin).samples(3, 8)
    after = Shared(host, Plugin).samples(3, 8)
    monkeypatch.setenv("MEMRIG_CACHE", str(tmp_path / "other"))
    assert after == Shared(host, Plugin).samples(3, 8)
    assert [len(sample.reply) for sample in after] == [8] * 3


DOWN = "model.layers.1.mlp.down_proj"


@pytest.mark.parametrize(
    ("site", "read", "advice"),
    [
        (ProjectionSite(1, "mlp.up"), lambda q: Reading(q.hidden), r"shape \[1, \d+, 64\]"),
        (ResidualSite(1), lambda q: Reading(q.hidden, mask=q.mask), "only a projection"),
        (ProjectionSite(1, "mlp.up"), lambda q: Reading(q.output.mul_(2)), "in place"),
        (RouterSite(ResidualSite(1)), lambda q: Reading(q.hidden), "without a value"),
        (WeightsSite((DOWN,)), lambda q: Reading({DOWN: torch.ones(1, 64)}), r"\[32, 64\]"),
    ],
)
def test_a_wrong_reading_is_named(host, site, read, advice):
    with pytest.raises(MechanismError, match=advice):
        Memory(host, reading(site, read)).generate(["Hi"], max_new_tokens=1)


def test_sites_that_cannot_be_served_are_refused(host):
    with pytest.raises(InputError, match=r"no projection 'mlp.dwn'; choose from: mlp.up"):
        host.check_sites([ProjectionSite(1, "mlp.dwn")])
    with pytest.raises(InputError, match="layer"):
        host.check_sites([RouterSite(ResidualSite(9))])
    with pytest.raises(MechanismError, match="bare prompt"):
        host.check_sites([RouterSite(ResidualSite(1)), PromptSite()])
