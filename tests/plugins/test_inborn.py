import random
import shutil
from itertools import islice

import pytest
import torch

from memrig import InputError, Memory, Record, Status, load_host, word_spans, words
from memrig.conformance import as_pytest
from memrig_harness.worlds import phrasings as theirs
from memrig_inborn import dialogues, phrasings, training
from memrig_inborn.heads import Heads, Role, Signal, viewpoints
from memrig_inborn.mechanism import Inborn
from memrig_inborn.store import Emitted, Store

test_conformance = as_pytest("inborn", {"untrained": True})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, epochs = tmp_path_factory.mktemp("inborn"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "EPOCH_STEPS", 4)
        training.train(folder, training.Recipe(steps=12), epochs.append)
    assert epochs[-1].loss < epochs[0].loss
    return folder


@pytest.fixture(scope="module")
def born(folder):
    return load_host(str(folder), device="cpu")


def emitted(text, roles):
    return Emitted.of(text, word_spans(text), ["-srva".index(role) for role in roles])


def test_an_address_is_made_of_the_words_that_have_each_role():
    assert emitted("Zoë Ash's shoe size is AB-12.", "ss-rr-vv") == (
        "zoë ash",
        "shoe size",
        "AB-12",
        "",
    )
    assert emitted("Bo's share: 50%.", "s-rv").value == "50%"
    assert emitted("Hi, which pet has Bo Lin?", "s-a-ss") == ("bo lin", "", "", "pet")


def test_the_select_forgives_a_word_too_many_and_no_other():
    store = Store(None)
    for relation in ("shoe size", "pet", "pet food"):
        store.write(("bo", relation), "x", relation)
    assert store.select("bo", "usual shoe size") == ("bo", "shoe size")
    assert store.select("bo", "pet") == ("bo", "pet")
    for subject, asked in (("bo", "hat size"), ("bo lin", "pet")):
        assert store.exact.read(store.select(subject, asked)).status is Status.ABSENT


def test_training_rows_have_the_tokens_viewpoints_and_signals_of_a_real_run(born):
    chat, checked = born.chat, 0
    for row in islice(dialogues.rows(chat.tokenizer, 0, 257), 12):
        if not row.words:
            continue
        last = row.words[0][2]
        text, token_at = chat.question(row.tokens[: last + 1])
        assert chat.prompt(text) == row.tokens[: last + 1]
        views = viewpoints([token_at[stop - 1] for _, stop in word_spans(text)], last)
        assert views == [word[:3] for word in row.words if word[2] == last]
        for start in {word[2] for word in row.words if row.signals[word[2]] == Signal.TOKEN}:
            stop = row.signals.index(Signal.END, start)
            value = row.tokens[start + 1 : stop + 1]
            assert chat.reply("", chat.text(value))[:-1] == value
            checked += 1
    assert checked > 5


class Told(Inborn):
    """In place of heads that twelve steps have not trained."""

    def emitted(self, prompt, states):
        subject, relation, *value = self.host.chat.question(prompt)[0].split()
        return Emitted(subject, *((relation, *value, "") if value else ("", "", relation)))


def test_a_run_adds_what_training_did(born):
    with Memory(born, Told) as memory:
        memory.write([Record("a", "bo pet Rex"), Record("b", "bo pet Tiddles")])
        rows = memory.runner.rows(["bo pet"], ["Tiddles."])
        tokens, start = torch.tensor([rows[0].tokens]), len(rows[0].prompt) - 1
        signals = torch.zeros_like(tokens)
        signals[0, start:-1] = torch.tensor(
            dialogues.signals_of(Signal.TOKEN, len(rows[0].reply) - 2)
        )
        brought = born.model.get_input_embeddings()(tokens.roll(-1))
        reading, (ours,) = memory.plugin.module.reading(signals, brought), memory.runner.score(rows)
    with born.model.model.layers[1].register_forward_hook(lambda m, i, hidden: hidden + reading):
        torch.testing.assert_close(ours, born.model(tokens).logits[0, start:], atol=1e-4, rtol=0)


def test_absent_and_evicted_facts_are_told_apart(born):
    with Memory(born, Told, {"capacity": 1}) as memory:
        memory.write([Record(str(n), f"bo r{n} v{n}") for n in range(10)])
        traces = memory.runner.accesses(["bo r0", "bo r9", "bo hat"])
    assert [trace[0].status for trace in traces] == [Status.EVICTED, Status.HIT, Status.ABSENT]


def test_the_integer_heads_give_nearly_the_same_scores():
    torch.manual_seed(0)
    heads, states = Heads(32), torch.randn(50, 3, 32)
    integers = heads.scores(states, integer=True)
    assert (integers.shape, integers.is_floating_point()) == ((50, len(Role)), False)
    torch.testing.assert_close(integers / 16, heads.scores(states), atol=0.12, rtol=0)


def test_the_twin_differs_only_in_what_it_can_see(born):
    (ours, _), (twin, _) = (
        training.untrained(born.chat.tokenizer, training.Recipe(store=store))
        for store in (True, False)
    )
    assert all(map(torch.equal, ours.parameters(), twin.parameters()))
    assert (ours.config.sliding_window, twin.config.sliding_window) == (training.WINDOW, None)


def test_another_model_is_refused(host):
    with pytest.raises(InputError, match="--config scratch"):
        Memory(host, "inborn")


def test_no_wording_is_one_that_a_world_holds_out():
    rng, fields = random.Random(0), {"subject": "S", "relation": "R", "object": "V"}
    kinds = phrasings.STATEMENTS, phrasings.QUESTIONS
    ours = {words(phrasings.drawn(kind, rng)) for kind in kinds for _ in range(20_000)}
    assert words("What is the R of S?") in ours
    for held_out in (theirs.DEVELOPMENT, theirs.REPORTING):
        texts = (*held_out.questions, *held_out.statements, *held_out.changes)
        assert [text for text in texts if words(text.format(**fields)) in ours] == []


def test_the_preset_trains_a_model_once_and_runs_on_it(harness, folder, monkeypatch):
    built = []
    monkeypatch.setattr(
        "memrig_inborn.train",
        lambda to, *_: built.append(shutil.copytree(folder, to, dirs_exist_ok=True)),
    )
    for out in ("one", "two"):
        small = "--limit", 2, "--panels", "recall", "--set", "max_new_tokens=2", "--out", out
        done = harness("run", "--mechanism", "inborn", "--config", "scratch", *small)
        assert done.status == 0, done.err
    assert len(built) == 1
