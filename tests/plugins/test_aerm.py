import random
import re
from itertools import islice

import attrs
import pytest
import torch

from memrig import ABSTENTION, InputError, Memory, Record, Status, words
from memrig.conformance import as_pytest, tiny_host
from memrig_aerm import corpus, lexicon, mechanism, training
from memrig_aerm.heads import Heads, IntegerHeads, padded
from memrig_aerm.parse import STATEMENT, Parse, Tag, Trigger
from memrig_harness.worlds import default, phrasings
from memrig_harness.worlds.people import RELATIONS

BRIEF = {"corpus": 16, "head_epochs": 1, "rehearsals": 8, "head_width": 16}
test_aerm_conforms = as_pytest("aerm", BRIEF | {"capacity": 1})
test_prime_route_conforms = as_pytest("prime_route", BRIEF | {"read": "always", "integer": True})
test_the_control_conforms = as_pytest("aerm_control")


@pytest.fixture
def perfect(host, monkeypatch):
    """A memory whose heads read `entity/relation/value` rightly, and whose reader insists."""

    def parsed(heads, texts, roles):
        for text in (each.text for each in texts):
            spans = [match.span() for match in re.finditer(r"[^/?!<]+", text)]
            marks = {"?": Trigger.READ_CURRENT, "<": Trigger.READ_PREVIOUS, "!": Trigger.CORRECT}
            yield Parse(
                text, marks.get(text[-1], Trigger.WRITE), dict(zip(roles, spans, strict=False))
            )

    def build(*texts, **settings):
        memory = Memory(host, "aerm", BRIEF | settings)
        memory.write([Record(str(n), text) for n, text in enumerate(texts)])
        reader = memory.plugin.reader
        reader.scale.data.fill_(1)
        reader.copy_gate.data.zero_()
        return memory

    monkeypatch.setattr(mechanism, "parsed", lambda *arguments: list(parsed(*arguments)))
    return build


def said(memory, *questions):
    return [reply.text for reply in memory.generate(questions, max_new_tokens=20)]


def test_values_of_many_tokens_and_their_versions_come_back(perfect):
    memory = perfect(
        "Zoë/dog/Rex", "山田/dog/Шарик II", "Zoë/dog/Tip", "Zoë/dog/Tip", "Al/cat/Mo", "Al/cat/Jo!"
    )
    asked = "zoË/dog?", "Zoë/dog<", "山田/dog?", "山田/dog<", "Al/dog?"
    assert said(memory, *asked) == ["Tip", "Rex", "Шарик II", ABSTENTION, ABSTENTION]
    assert memory.diagnostics()["conflicts"] == ["2"]
    memory.forget(["2", "3"])
    assert said(memory, *asked[:2]) == ["Rex", ABSTENTION]
    assert "Tip" not in str(memory.state().data)


def test_an_evicted_fact_is_said_to_be_unknown_until_what_displaced_it_is_forgotten(perfect):
    memory = perfect(*(f"P{n}/dog/V{n}" for n in range(10)), capacity=1)
    (reply,) = memory.generate(["P0/dog?"], max_new_tokens=20, trace=True)
    assert reply.text == ABSTENTION
    assert {access.status for access in reply.accesses} == {Status.NONE, Status.EVICTED}
    memory.forget(["9"])
    assert said(memory, "P0/dog?") == ["V0"]


def test_the_model_is_left_alone_unless_a_familiar_key_is_asked_for(perfect, host):
    unfamiliar, no_question = "Peru/capital?", "Zoë/dog"
    bare = [reply.text for reply in host.bare().generate([unfamiliar, no_question], 20)]
    assert said(perfect("Zoë/dog/Rex"), unfamiliar, no_question) == bare
    assert said(perfect("Zoë/dog/Rex", abstain="always"), unfamiliar) == [ABSTENTION]
    always = perfect("Zoë/dog/Rex", "Zoë/dog/Tip", read="always")
    (trace,) = always.runner.accesses([no_question])
    assert trace[-1].records == ("1", "0")


def test_a_statement_with_too_few_words_is_reported(perfect):
    assert perfect("Zoë/dog/Rex", "Hello").diagnostics()["unstored"] == ["1"]


def test_the_control_has_as_many_parameters(host):
    ours, control = (
        sum(each.numel() for each in Memory(host, name).parameters())
        for name in ("aerm", "aerm_control")
    )
    assert abs(ours - control) <= host.hidden_size


def test_the_read_must_come_after_the_tags(host):
    with pytest.raises(InputError, match=r"tag_layer \(3\) must be below read_layer \(3\)"):
        Memory(host, "aerm", {"tag_layer": 3})


@pytest.mark.parametrize("template", [True, False])
def test_each_word_of_a_lesson_has_its_own_tag(template):
    taught = training.head_examples(tiny_host(template=template), 1, 40, "masked", 0)
    parses = sorted(islice(corpus.dialogue(random.Random(0)), 40), key=lambda each: each.text)
    for (_, tags, _), parse in zip(taught, parses, strict=True):
        tagged = list(zip(words(parse.text), tags.tolist(), strict=True))
        for role in STATEMENT:
            expected = words(parse[role]) if role in parse.spans else ()
            assert tuple(word for word, tag in tagged if tag == role) == expected


def test_prose_is_taught_only_when_its_loss_is_not_masked(host):
    masked, other = (training.head_examples(host, 1, 50, prose, 0) for prose in ("masked", "other"))
    untagged = [sum(bool((t == Tag.OTHER).all()) for _, t, _ in each) for each in (masked, other)]
    assert untagged[1] - untagged[0] == len(other) - len(masked) == 4


def test_the_integer_heads_follow_the_floats():
    heads, generator = Heads(32, 64, 0), torch.Generator().manual_seed(0)
    x, mask = padded([2 * torch.randn(n, 64, generator=generator) for n in (9, 0, 4)])
    for floats, integers in zip(heads(x, mask), IntegerHeads(heads)(x, mask), strict=True):
        assert not integers.is_floating_point()
        torch.testing.assert_close(integers * 6 / 127, floats, atol=0.1, rtol=0)


def test_the_corpus_holds_none_of_the_harness_wording():
    def shape(text):
        return f" {' '.join(words(text))} "

    templates = [*phrasings.STATEMENTS, *phrasings.TRAINED]
    for held_out in (phrasings.DEVELOPMENT, phrasings.REPORTING):
        templates += [each for group in attrs.astuple(held_out)[:4] for each in group]
    frames = []
    for parse in islice(corpus.dialogue(random.Random(0)), 10_000):
        text = parse.text
        for role, (start, stop) in sorted(parse.spans.items(), key=lambda each: each[1])[::-1]:
            text = text[:start] + role.name + text[stop:]
        frames.append(shape(text))
    everything = "\n".join(frames)
    assert " what s the relation of entity " in everything
    filled = [
        each.format(subject="entity", relation="relation", object="value") for each in templates
    ]
    assert [each for each in filled if shape(each) in everything] == []
    theirs = {
        *" ".join(RELATIONS).split(),
        "mineral",
        "ray",
        default.YIELDS.name,
        default.EMITS.name,
    }
    ours = [*lexicon.NOUNS, *lexicon.MODIFIERS, *lexicon.COMPOUNDS, *map(" ".join, lexicon.VERBS)]
    assert theirs.isdisjoint(" ".join(ours).split())
