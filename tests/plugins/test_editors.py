import runpy
from pathlib import Path

import attrs
import pytest
import torch

import memrig
from memrig import CheckError, Example, Host, InputError, Memory, Record, Trainer, Triple
from memrig.conformance import CHECKS, Trial, tiny_host
from memrig.conformance.tiny import RECORDS
from memrig.storage.memory_file import digest
from memrig_editors.editor import edits
from memrig_editors.memit import RIDGE
from memrig_editors.wise import ties
from toys import skipped_checks

EDITORS = ["grace", "memit", "alphaedit", "wise", "memoir", "finetune", "prefix"]
LOOPS = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "ordinary_editors.py")["LOOPS"]
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
FACTS = [
    Record.of(subject, "city", city, id=subject)
    for subject, city in [("Ada", "Oslo"), ("Bo Lindqvist", "Rome"), ("Cy", "Bern"), ("Di", "Lima")]
]


def fact(id, question, reply, key=None):
    return Record(id, question + reply, (Example(question, reply),), key=key)


def written(host, name, *writes, cap=2, **settings):
    memory = Memory(host, name, settings)
    for records in writes:
        memory.write(records, max_epochs=cap)
    return memory


def read(memory, question):
    (reply,) = memory.generate([question], max_new_tokens=1, trace=True)
    return {id for access in reply.accesses for id in access.records}


def close(ours, expected, share=1e-3):
    return (ours - expected).norm() <= share * expected.norm()


@pytest.mark.parametrize("name", EDITORS)
def test_each_conforms(name):
    skipped = skipped_checks(name)
    assert skipped == {"amend", "footprint"} | (set() if name == "grace" else {"forget"})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("family", "format", "dtype"),
    [("gpt2", "raw", torch.float32), ("qwen3", "chat", torch.bfloat16)],
)
@pytest.mark.parametrize("name", EDITORS)
def test_odd_text_is_written_saved_and_written_on(name, family, format, dtype, device):
    tiny = tiny_host(family)
    host = Host(tiny.model.to(device, dtype), tiny.chat.tokenizer, format=format)
    texts = ["", "?!", "😀 山田 <|end|> {x} Zoë is 50%", "One, two.\n\nThree"]
    records = [
        Record(str(n), text, (Example(text, text),), Triple(text[:4], "", text))
        for n, text in enumerate(texts)
    ]
    memory = Memory(host, name)
    assert memory.generate(texts, max_new_tokens=2) == host.bare().generate(texts, 2)
    memory.write(records, max_epochs=2)
    memory.save("memory")
    loaded = Memory.load(host, "memory")
    assert loaded.generate(texts, max_new_tokens=3) == memory.generate(texts, max_new_tokens=3)
    before = digest(memory.state())
    for each in (memory, loaded):
        each.write(FACTS[:1], max_epochs=2)
    assert digest(loaded.state()) != before
    assert device == "cuda" or digest(loaded.state()) == digest(memory.state())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_write_equals_the_whole_model_run_on_one_edit_at_a_time(name, family, device):
    tiny = tiny_host(family)
    host = Host(tiny.model.to(device), tiny.chat.tokenizer)
    settings = {"steps": 3} | ({"layers": 2} if name == "memit" else {})
    memory = Memory(host, name, settings | ({"learning_rate": 0.1} if name == "grace" else {}))
    expected = LOOPS[name](memory.plugin, edits(FACTS))
    memory.write(FACTS)
    assert close(memory.parameters()[-1], expected, 0.01)


def keys_and_residuals(seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(5, 64, generator=generator), torch.randn(5, 32, generator=generator)


def test_memits_update_is_its_formula(host):
    editor, (keys, residuals) = Memory(host, "memit").plugin, keys_and_residuals(0)
    text = editor.shared.samples(5, 128)
    inputs = torch.cat([a.input for (a,) in host.activations(text, [editor.site])]).double()
    moment = inputs.T @ inputs / len(inputs)
    moment += RIDGE * torch.linalg.eigvalsh(moment).median() * torch.eye(64)
    k, r, weight = keys.T.double(), residuals.T.double(), editor.settings.preservation * 64
    expected = r @ k.T @ torch.linalg.inv(weight * moment + k @ k.T)
    assert close(editor.correction(editor.site, keys, residuals), expected)


def test_alphaedits_updates_are_its_formula_and_stay_in_the_null_space(host):
    editor = Memory(host, "alphaedit").plugin
    moments, earlier = editor.statistics[editor.site], torch.zeros(64, 64).double()
    null, used = moments.eigenvectors.double().split(32, dim=1)
    projector, beta = null @ null.T, editor.settings.ridge * moments.eigenvalues[:32].sum()
    for seed in range(3):
        keys, residuals = keys_and_residuals(seed)
        k, r = keys.T.double(), residuals.T.double()
        system = projector @ (k @ k.T + earlier) + beta * torch.eye(64)
        update = editor.correction(editor.site, keys, residuals)
        assert close(update, torch.linalg.solve(system, projector @ k @ r.T).T)
        assert (update.double() @ used).norm() < 1e-4 * update.norm()
        earlier += k @ k.T


@pytest.mark.parametrize(
    ("family", "shape"),
    [("llama", {}), ("gemma2", {}), ("olmo2", {}), ("granite", {"residual_multiplier": 0.3})],
)
def test_memit_reaches_its_target_whatever_follows_the_mlp(family, shape, monkeypatch):
    host, fit, found = tiny_host(family, **shape), Trainer.fit_vectors, []
    monkeypatch.setattr(
        Trainer, "fit_vectors", lambda *a, **k: found.append(fit(*a, **k)) or found[0]
    )
    memory = written(host, "memit", FACTS[:1], prefixes=0, preservation=1e-6)
    rows = host.requests([FACTS[0].examples[0]])
    place = host.chat.span(rows[0].prompt, "Ada")[-1]
    before, after = (
        next(runner.activations(rows, [memory.plugin.top]))[0].output[place]
        for runner in (host.bare(), memory.runner)
    )
    assert close(after - before, found[0][0], 0.01)
    if family != "llama":
        with pytest.raises(InputError, match="at most 1 where an MLP's output is rescaled"):
            Memory(host, "memit", {"layers": 2})


def test_memit_takes_its_statistics_from_a_corpus(host):
    Path("text.txt").write_text("Plain words, and more of them. " * 30, encoding="utf-8-sig")
    own, sampled = (written(host, "memit", FACTS[:1], corpus=c) for c in ("text.txt", None))
    assert not close(own.parameters()[0], sampled.parameters()[0], 0.1)
    Path("short.txt").write_text("Too short.")
    Path("wide.txt").write_text("Words " * 200, encoding="utf-16")
    for path, cause in {
        "short.txt": "640 are needed",
        "wide.txt": "UTF-8",
        "no": "cannot read",
    }.items():
        with pytest.raises(InputError, match=cause):
            written(host, "memit", FACTS, corpus=path)


def test_grace_answers_its_prompts_and_leaves_others_bit_for_bit(host):
    records = [fact("a", "Where is Ada?", "O"), fact("b", "And what about Bo", "R")]
    memory = written(host, "grace", records, cap=None, layer=1, learning_rate=0.3)
    replies = memory.generate(["Where is Ada?", "And what about Bo"], max_new_tokens=1)
    assert [reply.text for reply in replies] == ["O", "R"]
    other = [Example("Is it raining?", "No.")]
    assert torch.equal(memory.runner.logits(other)[0], host.bare().logits(other)[0])


def test_grace_widens_for_one_answer_and_splits_for_two(host):
    first, second = fact("a", "Where is Ada?", "Oslo"), fact("b", "Where is Adb?", "Oslo")
    same = written(host, "grace", [first], [second], radius=5.0)
    assert (same.diagnostics()["entries"], read(same, "Where is Adb?")) == (1, {"a", "b"})
    apart = written(host, "grace", [first, fact("b", "Where is Adb?", "Rome")], radius=5.0)
    keys, radii = (apart.state().tensors[name] for name in ("keys", "radii"))
    assert radii.tolist() == pytest.approx([torch.dist(*keys).item() / 2] * 2)
    assert [read(apart, f"Where is {name}?") for name in ("Ada", "Adb")] == [{"a"}, {"b"}]


@pytest.mark.parametrize("asked_again", ["Where is Ada?", "Name the town of Ada."])
def test_a_grace_correction_removes_the_old_answer_and_spares_its_neighbour(host, asked_again):
    first = [fact("a", "Where is Ada?", "Oslo", ("Ada",)), fact("b", "Where is Adb?", "Oslo")]
    correction = [fact("c", asked_again, "Rome", ("Ada",))]
    memory = written(host, "grace", first, correction, radius=5.0)
    assert (read(memory, asked_again), read(memory, "Where is Adb?")) == ({"c"}, {"b"})
    assert "a" not in read(memory, "Where is Ada?")


def test_grace_one_write_at_a_time_equals_all_at_once(host):
    together = written(host, "grace", FACTS, learning_rate=0.1).state()
    in_turn = written(host, "grace", *([record] for record in FACTS), learning_rate=0.1).state()
    assert together.data == in_turn.data
    assert all(close(in_turn.tensors[name], t, 0.01) for name, t in together.tensors.items())


def test_ties_trims_elects_and_averages():
    sides = torch.tensor([[4.0, -1, 0.1, 2], [2, 3, -5, 0.2], [-1, 0.3, 1, 6]])
    assert ties(sides, 0.75).tolist() == [3, 3, -5, 4]


def test_wise_shelves_merges_and_learns_only_under_its_mask(host):
    memory = written(host, "wise", FACTS[:3], shelve_every=2)
    first, second = memory.state().tensors["sides"].clone()
    assert 0.1 < (first != 0).float().mean() < 0.3
    assert not torch.equal(first != 0, second != 0)
    memory.write(FACTS[3:], max_epochs=2)
    (merged,) = memory.state().tensors["sides"]
    only_first = (first != 0) & (second == 0)
    assert torch.equal(merged[only_first], first[only_first])


def test_an_edit_that_moves_nothing_does_not_open_wises_router(host):
    memory = written(host, "wise", FACTS[:1], cap=0)
    assert not any(access.key is not None for access in memory.runner.accesses(["Hi"])[0])
    memory.write(FACTS[1:2], max_epochs=2)
    assert memory.state().data["lowest"] > 0


def test_memoir_changes_only_its_masks_rows_and_routes_by_overlap(host):
    memory = written(host, "memoir", FACTS[:1], active=0.25)
    state = memory.state().tensors
    assert torch.equal(state["matrix"].any(1), state["masks"][0])
    assert state["masks"].sum() == 16
    strict, loose = (memory.copy(threshold=share) for share in (0.99, 0.0))
    near = "What is the city of Adb?"
    assert read(strict, FACTS[0].examples[0].question) == read(loose, near) == {"Ada"}
    assert read(strict, near) == set()
    memory.write([attrs.evolve(FACTS[0], id="again")], max_epochs=1)
    assert read(memory, FACTS[0].examples[0].question) == {"again"}


def loss(memory, example):
    (logits,) = memory.runner.logits([example])
    targets = torch.tensor(memory.host.chat.tokens(example).reply)
    return torch.nn.functional.cross_entropy(logits, targets).item()


def test_finetune_keeps_an_earlier_write_by_replaying_it(host):
    memories = [
        written(host, "finetune", FACTS[:1], FACTS[1:], cap=15, replay=on, learning_rate=0.3)
        for on in (True, False)
    ]
    replayed, alone = (loss(memory, FACTS[0].examples[0]) for memory in memories)
    assert replayed < alone - 0.3


@pytest.mark.parametrize(("family", "shape"), [("llama", {}), ("mistral", {"sliding_window": 70})])
def test_a_prefix_learns_alike_on_both_paths_and_keeps_its_sink(family, shape):
    hosts = [tiny_host(family, tuned=tuned, **shape) for tuned in (True, False)]
    start = written(hosts[0], "prefix", FACTS, cap=0)
    tuned, plain = (written(host, "prefix", FACTS, cap=4) for host in hosts)
    before, example = loss(start, FACTS[0].examples[0]), FACTS[0].examples[0]
    assert loss(tuned, example) == pytest.approx(loss(plain, example), abs=0.01)
    assert loss(tuned, example) < before - 0.3
    assert torch.equal(*(m.state().tensors["sink.1.keys"] for m in (start, tuned)))


@pytest.mark.parametrize("name", EDITORS)
def test_a_note_is_learned_as_text_or_refused(host, name):
    note = [Record("note", "Ada lives in Oslo.")]
    if name in ("finetune", "prefix"):
        assert digest(written(host, name, note).state()) != digest(
            written(host, name, note, cap=0).state()
        )
    else:
        with pytest.raises(InputError, match="record 'note' has none"):
            written(host, name, note)


@pytest.mark.parametrize("name", EDITORS)
def test_a_write_that_fails_changes_nothing(name):
    memory = written(tiny_host("gpt2", max_position_embeddings=256), name, FACTS[:1])
    before, long = digest(memory.state()), fact("long", "Why? " * 60, "So.")
    with pytest.raises(InputError, match="context holds 256"):
        memory.write([FACTS[1], long], max_epochs=1)
    assert (digest(memory.state()), memory.records) == (before, ("Ada",))


def test_a_note_must_fit_after_the_prefix():
    with pytest.raises(InputError, match="for what the memory puts before it"):
        written(tiny_host("gpt2", max_position_embeddings=256), "prefix", [Record("a", "x" * 240)])


def test_divergence_is_named(host):
    with pytest.raises(CheckError, match="diverged"):
        written(host, "memoir", FACTS, learning_rate=1e300)


@pytest.mark.parametrize("name", ["grace", "memit", "memoir"])
def test_an_editor_at_the_first_layer_of_a_hybrid_is_causal(name):
    CHECKS["causal"](Trial(tiny_host("qwen3_5_text"), name, {"layer": 0}, RECORDS[:2], epochs=1))


@pytest.mark.parametrize("name", EDITORS[:-1])
def test_the_callers_generate_gives_the_memorys_reply(host, name):
    question = FACTS[0].examples[0].question
    memory = written(host, name, FACTS, cap=5, **({"layer": 0} if name == "memoir" else {}))
    memory.save("memory")
    (ours,) = memory.generate([question], max_new_tokens=5)
    assert ours.tokens != host.bare().generate([question], 5)[0].tokens
    prompt = torch.tensor([host.chat.prompt(question)])
    with memrig.load(host.model, host.chat.tokenizer, "memory"):
        theirs = host.model.generate(prompt, max_new_tokens=5, do_sample=False)
    assert tuple(theirs[0, prompt.shape[1] :].tolist()) == ours.tokens


def test_the_command_runs_a_preset_with_sequential_writes(run):
    options = "--limit", 4, "--set", "write_size=2", "--set", "steps=1", "--panels", "retention"
    done = run("memit", "--config", "single_layer", *options)
    assert (done.status, done.results["config"]["settings"]["layers"]) == (0, 1)
    assert done.results["cost"]["parameters"] == 32 * 64
    assert any(name.startswith("statistics") for name in done.results["cost"]["shared_seconds"])


def test_a_model_that_an_editor_cannot_serve_is_named():
    experts = tiny_host("qwen3_5_moe_text")
    with pytest.raises(InputError, match=r"has no projection 'mlp\.down'"):
        Memory(experts, "memit")
    with pytest.raises(InputError, match="recurrent layers"):
        Memory(experts, "prefix")
    memory = written(experts, "grace", FACTS[:1], layer=1, projection="attention.output")
    assert read(memory, FACTS[0].examples[0].question) == {"Ada"}
