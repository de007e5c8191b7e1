"""With a bag of words for the encoder, but for the last two."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memrig import InputError, Judge, Memory, NameIndex, Record
from memrig.conformance import as_pytest
from memrig.conformance.tiny import RECORDS

test_rag_conforms = as_pytest("rag")
test_parrot_conforms = as_pytest("parrot")

FACTS = [
    Record.of(*triple, id=id)
    for id, *triple in [
        ("mentor", "Ada Pell", "mentor", "Bo Orr"),
        ("boat", "Ada Pell", "sailing boat", "Tern"),
        ("pet", "Bo Orr", "favourite pet", "Rex"),
        ("twin", "Ada Pellar", "mentor", "Cy Moss"),
    ]
]


def shown(memory, question):
    return memory.runner.accesses([question])[0][0].records


@pytest.mark.parametrize(
    ("question", "records"),
    [
        ("Name ADA PELL's mentor.", ("mentor",)),
        ("Name Ada Pellar's mentor.", ("twin",)),
        ("Which favourite pet has the mentor of Ada Pell?", ("mentor", "pet")),
        ("Which favourite pet has Ada Pell?", ()),
        ("How tall is Ada Pell?", ()),
        ("Who was the mentor of Aristotle?", ()),
        ("The sailing boat of Pell is", ("boat",)),
        ("", ()),
    ],
)
def test_it_shows_the_records_that_are_asked_for_or_none(host, question, records):
    with Memory(host, "rag") as memory:
        assert shown(memory, question) == ()
        memory.write(FACTS)
        assert shown(memory, question) == records


def test_it_takes_notes_updates_and_lists(host):
    with Memory(host, "rag", {"hops": 1}) as memory:
        memory.write([*FACTS, Record("note", "The spare keys are under the blue pot.")])
        assert shown(memory, "Where are the spare keys?") == ("note",)
        assert shown(memory, "Where is Lima?") == ()
        memory.write([Record.of("Ada Pell", "mentor", "Di", id="new")])
        more = Record.of("Ada Pell", "mentor", "Ed", id="more")
        memory.write([Record(more.id, more.text, more.examples, more.triple, adds=True)])
        assert shown(memory, "Name Ada Pell's mentor.") == ("new", "more")
        memory.forget(["note"])
        assert not any("keys" in text for text in memory.plugin.encoder.kept)


def test_a_judge_vetoes_a_match_and_is_counted(host):
    question = "Which sailing school has Ada Pell?"
    ignored = {"judge": Judge.BUILT_IN, "judge_weight": 0}
    for settings, records in (
        ({}, ("boat",)),
        ({"judge": Judge.DEFAULT}, ()),
        (ignored, ("boat",)),
    ):
        with Memory(host, "rag", settings) as memory:
            memory.write(FACTS)
            assert shown(memory, question) == records
            assert shown(memory, "Name Ada Pell's mentor.") == ("mentor",)
            assert len(memory.helpers()) == 1 + bool(settings)


def test_a_picky_parrot_wants_a_shared_word(host):
    with Memory(host, "parrot", {"shared_words": 1}) as memory:
        memory.write(FACTS)
        asked = ["Name Ada Pell's boat.", "How tall is Ada Pell?"]
        boat, tall = memory.generate(asked, max_new_tokens=60)
    assert (boat.text, tall.text) == (FACTS[1].text, host.bare().generate(asked, 60)[1].text)


@given(*[st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), max_size=4)] * 2)
def test_a_name_is_found_wherever_no_longer_one_covers_it(names, parts):
    text = [word for part in parts for word in part]
    spans = {
        (start, start + len(name))
        for name in names
        for start in range(len(text))
        if text[start : start + len(name)] == name
    }
    outer = [s for s in spans if not any(o != s and o[0] <= s[0] and s[1] <= o[1] for o in spans)]
    found = NameIndex(map(" ".join, names)).find(" ".join(text).upper())
    assert found == [(tuple(text[a:b]), 2 * a, 2 * b - 1) for a, b in sorted(outer)]


def test_an_encoder_that_does_not_load_is_named(host, tmp_path):
    with pytest.raises(InputError, match="cannot load the encoder"):
        Memory(host, "rag", {"encoder": str(tmp_path)})


@pytest.mark.real_model
def test_the_default_encoder_finds_a_relation_in_other_words(host):
    with Memory(host, "rag") as memory:
        memory.write([*RECORDS, Record.of("Pell", "employer", "Orr Mills", id="job")])
        assert shown(memory, "Which company does Pell work for?") == ("job",)
        assert shown(memory, "How old is Pell?") == ()
        assert 2e7 < sum(memory.helpers().values()) < 3e7
