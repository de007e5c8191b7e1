"""With stand-ins for the helpers, but for the last few."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from attrs import evolve
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from memrig import ABSTENTION, Example, InputError, Memory, Record, Status, Triple, words
from memrig.conformance import as_pytest, tiny_host
from memrig.kit import helpers
from memrig.storage.memory_file import digest
from memrig_addressed import examples, intents
from memrig_addressed.examples import WordKind
from memrig_addressed.names import Names
from memrig_addressed.renaming import punctuated
from memrig_addressed.text import Typed
from memrig_harness.worlds import WORLDS, phrasings

SMALL = {"rehearsals": 8}
FACTS = [
    ("Orvane", "river", "Tull"),
    ("Tull", "source", "Mount Essary"),
    ("Ada Quill", "manager", "Cy Dorn"),
    ("Ada Quill", "cousin", "Bea Stroud"),
    ("Cy Dorn", "cousin", "Yo Dorn"),
    ("Bea Stroud", "manager", "Zed Ash"),
    ("Yo Dorn", "village", "Orvane"),
    ("Pell", "anthem", "High Tide"),
    ("Pell", "anthem", "Low Tide"),
]
RECORDS = [Record.of(*fact, id=str(number)) for number, fact in enumerate(FACTS)]

test_conformance = as_pytest("addressed", SMALL)
_taught = []


@pytest.fixture
def taught():
    """One memory for all tests, which change only copies."""
    if not _taught:
        _taught.append(Memory(tiny_host(), "addressed", SMALL))
        _taught[0].write(RECORDS)
    return _taught[0]


def holding(taught, *facts, **changed):
    memory = taught.blank().copy(**changed)
    memory.write(
        Record(str(n), fact) if isinstance(fact, str) else Record.of(*fact, id=str(n))
        for n, fact in enumerate(facts)
    )
    return memory


def said(memory, question, tokens=40):
    return memory.generate([question], max_new_tokens=tokens, trace=True)[0]


def read(memory, question):
    """The ids of the records, joined."""
    return "".join(id for a in memory.runner.accesses([question])[0] for id in a.records)


@pytest.mark.parametrize(
    ("question", "path"),
    [
        ("Tell me Orvane's river.", "0"),
        ("What is the source of the river of Orvane?", "01"),
        ("Who is the cousin of Ada Quill's manager?", "24"),
        ("Who is the manager of the cousin of Ada Quill?", "35"),
        ("What is the river of the village of the cousin of Ada Quill's manager?", "2460"),
    ],
)
def test_it_hops_as_far_as_the_question_asks_and_in_its_order(taught, question, path):
    reply = said(taught, question)
    hits = [a for a in reply.accesses if a.status is Status.HIT]
    assert [(a.hop, *a.records) for a in hits] == list(enumerate(path))
    assert reply.text == f"{FACTS[int(path[-1])][2]}."
    assert "Facts" not in reply.prompt
    assert not any(access.forced for access in reply.accesses)


def test_without_a_hit_the_model_is_bit_for_bit_the_bare_one(taught):
    questions = [
        "What is the river of Orvana?",
        "Who is the manager of Quill Ada?",
        "What is the anthem of Orvane?",
        "Who is the manager of Eve Quill?",
        "",
    ]
    asked = [Example(question, "No idea, sorry.") for question in questions]
    pairs = zip(taught.runner.logits(asked), taught.host.bare().logits(asked), strict=True)
    assert [torch.equal(*pair) for pair in pairs] == [True] * len(asked)


def test_an_unknown_fact_gets_an_abstention_only_if_asked_for_and_of_a_stored_subject(taught):
    memory = taught.copy(abstain=True)
    assert said(memory, "What is the anthem of Orvane?").text == f"{ABSTENTION}."
    assert not any(a.applied for a in said(memory, "What is the anthem of Skel?", 2).accesses)


def test_previous_values_come_from_the_store(taught):
    assert said(taught, "What is Pell's current anthem?").text == "Low Tide."
    assert said(taught, "What was Pell's former anthem?").text == "High Tide."
    assert taught.generate(["?"], known=[("7",)])[0].text == "High Tide."
    assert said(taught, "Before this, what was Orvane's previous river?").text == f"{ABSTENTION}."


def test_a_claim_gets_the_record_and_the_verdict_of_the_models_own_state(taught):
    memory = taught.copy()
    for bias, verdict in ((1e3, "No"), (-1e3, "Yes")):
        memory.plugin.reader.verdict.detach()[0] = bias
        reply = said(memory, "Is Orvane's river Brannock?", len(verdict))
        assert (reply.text, RECORDS[0].text in reply.prompt) == (verdict, True)


@pytest.mark.parametrize(
    "question",
    ["What is the river of Orvane? Reply in a full sentence.", "Which river has Orvane: Tull?"],
)
def test_for_anything_else_the_model_gets_the_record_and_nothing_more(taught, question):
    reply = said(taught, question, 6)
    assert RECORDS[0].text in reply.prompt
    assert {access.site for access in reply.accesses if access.applied} == {"prompt"}


def test_without_the_reader_the_same_records_go_in_the_prompt(taught):
    reply = said(taught.copy(steer=False), "What is the source of the river of Orvane?", 2)
    assert f"{RECORDS[0].text} {RECORDS[1].text}" in reply.prompt


def test_several_sentences(taught):
    remark = " We went there once, and it rained." * 30
    for prompt, reply in {
        "What is Orvane's river? What is Pell's anthem?": "Tull. Low Tide.",
        f"What is Orvane's river?{remark}": "Tull.",
        "I met Ada Quill today. Who is her manager?": "Cy Dorn.",
    }.items():
        assert said(taught, prompt).text == reply
    for prompt in (
        "I met Ada Quill today. Who is Skel's manager?",
        "I met Ada Quill today. Then Bob Stone came. Who is his manager?",
        "We visited the river of Orvane last week. What is the capital of France?",
    ):
        assert not read(taught, prompt)
    half = said(taught, "What is Orvane's anthem? What is Pell's anthem?", 1)
    assert RECORDS[8].text in half.prompt


def test_a_reply_that_was_begun_is_finished_and_not_repeated(taught):
    chat, plugin = taught.host.chat, taught.plugin
    question = "Tell me Pell's anthem."
    plan, prompt = plugin.addresser.plan(question), chat.prompt(question)
    for begun, rest in {"Low": " Tide.", "It is": " Low Tide.", "It is Low Tide, so": ""}.items():
        assert chat.decode(plugin._tokens(plan, "", prompt + chat.literal(begun))) == rest


def test_a_correction_in_another_case_keeps_the_subject_whole(taught):
    memory = holding(taught, ("Ada Quill", "village", "Oslo"), ("Ada Quill", "cousin", "Bo"))
    later = Record.of("ada quill", "village", "Rome", id="2")
    memory.write([evolve(later, key=("Ada Quill", "village"))])
    assert said(memory, "Tell me Ada Quill's village.").text == "Rome."


def test_a_phrase_with_another_number_is_another_subject(taught):
    memory = holding(taught, ("room 12", "capacity", "Forty"), ("Room 1-14", "capacity", "Six"))
    assert not read(memory, "What is the capacity of room 13?")
    assert not read(memory, "What is the capacity of Room 114?")


def test_a_reverse_question_gets_the_record_that_has_the_value(taught):
    reply = said(taught, "Whose manager is Zed Ash?", 2)
    assert RECORDS[5].text in reply.prompt
    assert not read(taught, "Who is the manager of Cy Dorn?")
    memory = taught.blank()
    children = (Record.of("Ada", "child", name, id=name) for name in ("Annika", "Boris"))
    memory.write(evolve(record, adds=True) for record in children)
    assert read(memory, "Whose child is Annika?") == "AnnikaBoris"


def test_notes_are_found_unless_they_are_about_someone_else(taught):
    notes = "Rack Delmar keeps bees.", "The wifi password is otter9.", "Rack Delmar plays chess."
    memory = holding(taught, *notes)
    assert read(memory, "Who keeps bees?") == "0"
    assert read(memory, "What is the wifi password?") == "1"
    assert read(memory, "What game plays Rack Delmar, chess?") == "2"
    assert not read(memory, "What game plays Rack Belmar, chess?")


def test_the_reader_gives_whole_words_of_a_note_or_else_the_model_gets_the_note(taught):
    notes = "The wifi password is otter9.", "Rack Delmar keeps bees.", "The spare room is spare."
    memory = holding(taught, *notes)
    assert said(memory, "What is the wifi password?").text == "otter9."
    assert notes[1] in said(memory, "Who keeps bees?", 1).prompt
    assert notes[2] in said(memory, "What is the spare room?", 1).prompt
    assert notes[0] in said(memory.copy(extract=False), "What is the wifi password?", 1).prompt


def test_a_correction_is_shown_after_the_note_and_neither_is_given_as_the_value(taught):
    notes = "The wifi password is otter9.", "The wifi password is now heron4."
    assert " ".join(notes) in said(holding(taught, *notes), "What is the wifi password?", 1).prompt


def test_punctuation_is_put_back_only_where_one_name_fits(taught):
    names = "Maeve O'Dunlavy", "Ji-Na Kim", "Jin-A Kim", "Adam's Garage"
    memory = holding(taught, *((name, "village", "Oslo") for name in names))
    search = memory.plugin.addresser.search
    search.kind = lambda word: WordKind.NAME
    assert punctuated(search, "ODunlavy, Jina, Adams") == "O'Dunlavy, Jina, Adams"


def test_a_relation_is_followed_twice_only_if_it_is_asked_for_twice(taught):
    memory = holding(taught, ("Ada", "manager", "Bea"), ("Bea", "manager", "Cy"))
    search, asked = memory.plugin.addresser.search, "Who is the manager of{} Ada?"
    for more, lengths in (("", {1}), (" the manager of", {1, 2})):
        (mention,) = named = memory.plugin.addresser.mentions(question := asked.format(more))
        assert {len(found.path) for found in search.paths(question, mention, named)} == lengths


def test_the_judge_is_asked_only_in_doubt_and_then_decides(taught):
    addresser, question = taught.plugin.addresser, "Tell me Orvane's river."
    (part,) = addresser.sentences(question, addresser.mentions(question))
    odds, best = max(addresser.scorer._odds(part.candidates, part.intents))
    for margin, logit, passes in ((5, -8, True), (1, -8, False), (-1, 8, True), (-3, 8, False)):
        judge = SimpleNamespace(scores=lambda *pair, logit=logit: torch.tensor([[float(logit)]]))
        scorer = evolve(addresser.scorer, judge=judge, threshold=odds - margin)
        assert scorer.passing([best], part.intents) == [best] * passes


def test_a_record_that_the_encoder_refuses_is_not_stored(taught, monkeypatch):
    memory = taught.blank()
    monkeypatch.setattr(memory.plugin.encoder, "encode", lambda texts: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        memory.write(RECORDS)
    assert not memory.plugin.records


def test_an_alias_leads_to_its_subject(taught):
    memory = holding(taught, ("Ada Quill", "nickname", "Nib"), ("Ada Quill", "manager", "Cy"))
    assert said(memory, "Tell me Nib's manager.").text == "Cy."
    memory.write([Record.of("Ada Quill", "nickname", "Pen", id="2")])
    assert not read(memory, "Tell me Nib's manager.")


SUBJECTS = [
    *("José Núñez", "Dr. Ilse Halvorth", "Rack Delmar", "Tom Delmar", "York", "Nivalis CX-7"),
    *("Mr. Bo Stroud", "The Salt Widow", "Søren O'Dowd", "O-", "東京"),
]
KINDS = examples.WORDS | dict.fromkeys(("eve", "ilse", "jose", "stroud", "halvorth"), WordKind.NAME)


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("who is jose nunez", "José Núñez"),
        ("Who is Soren ODowd?", "Søren O'Dowd"),
        ("the nivalis cx7's maker", "Nivalis CX-7"),
        ("Who is Ilse Halvorth?", "Dr. Ilse Halvorth"),
        ("Who is Doctor Halvorth?", "Dr. Ilse Halvorth"),
        ("Who is I. Halvorth?", "Dr. Ilse Halvorth"),
        ("what does ilse do", "Dr. Ilse Halvorth"),
        ("Who is Prof. Rack Delmar?", "Rack Delmar"),
        ("who wrote salt widow", "The Salt Widow"),
        ("Who is the CEO of York?", "York"),
        ("Who is the Mayor of York?", "York"),
        ("Describe York.", "York"),
        ("Who can give to O-?", "O-"),
        ("東京の人口", "東京"),
        ("Who can give to O?", None),
        ("Who is Rack Belmar?", None),
        ("Who is Rack\N{NO-BREAK SPACE}Belmar?", None),
        ("New York is where?", None),
        ("Who is Delmar?", None),
        ("Who is Delmar Rack?", None),
        ("Who is Eve Halvorth?", None),
        ("who is eve halvorth", None),
        ("Who is Dr. Eve Halvorth?", None),
        ("Who is E. Halvorth?", None),
        ("Who is Mrs. Stroud?", None),
        ("Who runs New York?", None),
        ("Who runs York Minster?", None),
        ("Who runs York 2?", None),
        ("Who runs the Bank of York?", None),
        ("Who made the Nivalis CX-9?", None),
        ("pass the salt", None),
    ],
)
def test_a_name_as_people_type_it_and_never_a_look_alike(text, subject):
    names = Names()
    stored = {tuple(word.key for word in names.add(name)): name for name in SUBJECTS}
    typed = Typed(text, lambda word: KINDS.get(word, WordKind.ORDINARY))
    found = [stored[mention.name] for mention in names.within(typed, {"mayor"})]
    assert found == ([subject] if subject else [])


@pytest.mark.parametrize(
    "subjects", [("O-", "O"), ("O", "O+"), ("Apple", "apple"), ("Peña", "Pena")]
)
def test_subjects_that_differ_in_a_sign_a_capital_or_an_accent_each_have_their_own(
    taught, subjects
):
    first, second = subjects
    facts = [(first, "colour", "Silver"), (second, "colour", "Red"), (first, "donor", "Ann")]
    memory = holding(taught, *facts)
    for number, (subject, relation, _) in enumerate(facts):
        for frame in ("What is the {} of {}?", "Tell me the {} of {} now."):
            assert read(memory, frame.format(relation, subject)) == str(number)
    assert not read(memory, f"What is the donor of {second}?")


def test_an_evicted_fact_gets_an_abstention(taught):
    facts = [(f"Town{n}", "code", f"c{n}") for n in range(12)]
    reply = said(holding(taught, *facts, capacity=1), "What is the code of Town0?")
    assert (reply.text, reply.accesses[0].status) == (f"{ABSTENTION}.", Status.EVICTED)


def test_an_update_may_give_a_key_another_subject(taught):
    memory = taught.blank()
    for subject, value in (("Ana", "Rex"), ("Bob", "Tom")):
        memory.write([evolve(Record.of(subject, "puppy", value, id=subject), key=("k",))])
    assert said(memory, "What is the puppy of Bob?").text == "Tom."
    assert not read(memory, "What is the puppy of Ana?")
    assert "Ana" not in read(memory, "What was Bob's former puppy?")


def test_a_records_own_question_is_served_only_where_the_value_answers_it(taught):
    memory, backwards = taught.blank(), Example("Who is Bea's daughter?", "Ada.")
    memory.write([Record("a", "Bea bore Ada.", (backwards,), Triple("Ada", "mother", "Bea"))])
    memory.write(Record(q, q, (Example(q, a),)) for q, a in (("5-3?", "2."), ("5*3?", "15.")))
    assert said(memory, backwards.question).text != "Bea."
    assert [said(memory, question).text for question in ("5-3?", "5*3?")] == ["2.", "15."]


@pytest.mark.parametrize("subject", ["The", "東京", "C++", "it is", "A.B. & Co."])
def test_odd_subjects_are_reached_by_their_own_questions(taught, subject):
    memory = holding(taught, (subject, "code", "007"))
    memory.write([Record("b", "x", triple=Triple("Bo", "", "y"))])
    assert said(memory, f"What is the code of {subject}?").text == "007."
    assert len(memory.generate([subject, f"{subject}'s code", "Bo"], max_new_tokens=2)) == 3


@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(st.sets(st.sampled_from([record.id for record in RECORDS]), min_size=1))
def test_forgetting_any_records_equals_never_writing_them(taught, gone):
    forgot, never = taught.copy(), taught.blank()
    asked = [Example(f"Give the {r} of {s}.", o) for s, r, o in FACTS]
    forgot.runner.logits(asked)  # so that anything kept from asking would show
    forgot.forget(gone)
    assert not forgot.plugin.encoder.kept
    never.write(record for record in RECORDS if record.id not in gone)
    assert digest(forgot.state()) == digest(never.state())
    assert all(map(torch.equal, forgot.runner.logits(asked), never.runner.logits(asked)))


def test_the_helpers_are_counted_and_the_judge_can_be_left_out(taught):
    small = {f"built-in {name}" for name in ("intents", "judge", "values")}
    assert {*taught.helpers()} == {helpers.Encoder.DEFAULT, *small, helpers.Judge.DEFAULT}
    memory = taught.copy(ranker="", judge="", extract=False)
    assert (len(memory.helpers()), read(memory, "Tell me Orvane's river.")) == (2, "0")


def test_a_judge_that_does_not_load_is_named(host, model_dir):
    with pytest.raises(InputError, match="the judge"):
        Memory(host, "addressed", {"judge": str(model_dir.parent / "nothing")})


def test_the_examples_share_no_relation_or_phrasing_with_a_world(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    trained = importlib.import_module("helper_examples")
    facts = [record.triple for make in WORLDS.values() for record in make(1).records]
    ours = {fact.relation for fact in examples.facts()}
    ours.update(relation for chain in trained.CHAINS for relation in chain["relations"])
    assert set(map(words, ours)).isdisjoint(words(fact.relation) for fact in facts)

    theirs = [*phrasings.TRAINED]
    for held_out in (phrasings.DEVELOPMENT, phrasings.REPORTING):
        theirs += [*held_out.questions, *held_out.previous]
    phrases = [
        phrase.format(adjective)
        for phrase in ("X's {} n", "the {} n of X", "the {} n for X")
        for adjective in ("", "current", "new", *trained.FORMER)
    ]
    requests = {words(frame.format(phrase)) for frame in trained.REQUESTS for phrase in phrases}
    assert requests.isdisjoint(words(frame.format(subject="X", relation="n")) for frame in theirs)


def test_a_memory_of_0_10_keeps_its_records_and_its_reader(taught):
    settings = {
        k: v for k, v in taught.settings.items() if k not in ("intents", "ranker", "extract")
    }
    state = taught.state()
    tensors = {**state.tensors, "calibration.intents": torch.zeros(2, 8)}
    upgrade = type(taught.plugin).upgrade
    upgraded, snapshot = upgrade(settings, evolve(state, tensors=tensors))
    assert (upgraded, digest(snapshot)) == (settings, digest(state))
    assert not upgrade(settings | {"judge": ""}, state)[0]["ranker"]


@pytest.mark.real_model
def test_the_default_helpers_find_a_relation_in_other_words_and_nothing_else(host):
    with Memory(host, "addressed", SMALL) as memory:
        facts = [("Ilse Varnock", "spouse", "Corin"), ("Ilse Varnock", "birthplace", "Wendle")]
        memory.write(Record.of(*fact, id=str(n)) for n, fact in enumerate(facts))
        assert read(memory, "Who is Ilse Varnock married to?") == "0"
        assert read(memory, "Where was Ilse Varnock born?") == "1"
        assert not read(memory, "In which year was Ilse Varnock born?")


@pytest.mark.real_model
def test_the_default_helpers_read_notes_and_their_aliases(host):
    notes = [
        "Ilse Varnock also goes by Pim.",
        "These days Ilse Varnock lives in Upper Wendle, near the mill.",
        "Ilse Varnock has a cat called Soot.",
    ]
    with Memory(host, "addressed", SMALL) as memory:
        memory.write(Record(str(n), note) for n, note in enumerate(notes))
        assert said(memory, "Where does Ilse Varnock live?").text.startswith("Upper Wendle")
        assert read(memory, "Where does Pim live?") == "01"
        assert not read(memory, "Where does Mr Pim live?")
        assert "1" not in read(memory, "Where does Soot live?")


@pytest.mark.real_model
def test_an_adapter_is_refused_on_another_base_and_a_classifier_for_another_job(tmp_path):
    tensors, path = load_file(helpers.Judge.ADAPTER), tmp_path / "other.safetensors"
    base = {"base": "cross-encoder/ms-marco-MiniLM-L6-v2"}
    save_file(tensors | {"base_head": -tensors["base_head"]}, path, base)
    with pytest.raises(InputError, match="not as it was"):
        helpers.Judge(str(path))
    with pytest.raises(InputError, match="gives 8 scores"):
        helpers.Judge(str(intents.ADAPTER))
