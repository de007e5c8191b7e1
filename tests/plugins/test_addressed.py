import random
import re
from itertools import chain

import pytest
import torch
from attrs import evolve
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memrig import ABSTENTION, Example, InputError, Memory, Record, Status, Triple, View, words
from memrig.conformance import as_pytest, tiny_host
from memrig.storage.memory_file import digest
from memrig_addressed import lexicon, templates
from memrig_addressed.addressing import Plan, Prompt, Style
from memrig_addressed.answer_types import AnswerType, answer_type_of
from memrig_addressed.channel import Output
from memrig_addressed.evidence import PAST_CUE
from memrig_addressed.names import Names
from memrig_addressed.reply import ReplyState
from memrig_addressed.text import items, kinds
from memrig_addressed.vectors import ONE
from memrig_harness.worlds import WORLDS, phrasings

SMALL = {"drills": 16, "rehearsals": 8}
FACTS = [
    ("Orvane", "river", "Tull"),
    ("Tull", "source", "Mount Essary"),
    ("Ada Quill", "boss", "Cy Dorn"),
    ("Ada Quill", "aunt", "Bea Quill"),
    ("Cy Dorn", "aunt", "Yo Dorn"),
    ("Bea Quill", "boss", "Zed Ash"),
    ("Cy Dorn", "boss", "Di Elm"),
    ("Pell", "anthem", "High Tide"),
    ("Pell", "anthem", "Low Tide"),
]
RECORDS = [Record.of(*fact, id=str(number)) for number, fact in enumerate(FACTS)]

test_conformance = as_pytest("addressed", SMALL)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Its channel is trained far enough to read syntax, which needs no real embeddings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMRIG_CACHE", str(tmp_path_factory.mktemp("cache")))
        memory = Memory(tiny_host(), "addressed", SMALL | {"drills": 6000})
        memory.write(RECORDS)
    return memory


def said(memory, question, tokens=40):
    return memory.generate([question], max_new_tokens=tokens, trace=True)[0]


@pytest.mark.parametrize("integer", [False, True])
def test_it_hops_as_far_as_the_question_asks_and_in_its_order(taught, integer):
    memory = taught.copy(integer=integer)
    for question, path in {
        "Which river runs through Orvane?": "0",
        "What is the source of the river of Orvane?": "01",
        "Who is the aunt of Ada Quill's boss?": "24",
        "Who is the boss of the aunt of Ada Quill?": "35",
        "Who is the boss of the boss of Ada Quill?": "26",
    }.items():
        reply = said(memory, question, 80)
        formed = [a for a in reply.accesses if a.step == 0 and a.status is Status.HIT]
        assert [(a.hop, *a.records) for a in formed] == list(enumerate(path)), question
        assert reply.text.endswith(FACTS[int(path[-1])][2] + ".")


def test_a_question_gets_the_same_reply_in_any_batch(taught):
    questions = [
        "Who is the aunt of Ada Quill's boss?",
        "What is the river of Orvane?",
        "What is the anthem of Orvane?",
        "Tell me about Pell.",
        "Thank you.",
        "Sorry to bother you so late in the day, but who might be the boss of Cy Dorn?",
    ]
    alone = [said(taught, question).text for question in questions]
    assert len(set(alone)) >= len(questions) - 1
    assert [reply.text for reply in taught.generate(questions, max_new_tokens=40)] == alone


def test_without_a_hit_the_model_is_bit_for_bit_the_bare_one(taught):
    examples = [
        Example(question, "No idea, sorry.")
        for question in (
            "What is the river of Orvana?",
            "Who is the boss of Quill Ada?",
            "What is the anthem of Orvane?",
            "What is the anthem of the river of Orvane?",
            "",
        )
    ]
    pairs = zip(taught.runner.logits(examples), taught.host.bare().logits(examples), strict=True)
    assert [torch.equal(*pair) for pair in pairs] == [True] * len(examples)


def test_previous_values_and_their_absence_come_from_the_store(taught):
    assert said(taught, "What is the anthem of Pell?").text == "Low Tide."
    chat, controller = taught.host.chat, taught.plugin.controller
    assert taught.generate(["?"], known=[("7",)])[0].text == "High Tide."
    plan = Plan((controller.addresser.key(("Orvane", "river"), View.PREVIOUS),))
    (state,) = controller.initial_states([chat.prompt("?")], [plan])
    assert chat.text(state.forced) == f"{ABSTENTION}."


def test_a_cue_of_the_past_raises_the_channels_say_for_the_previous_value(taught):
    """Byte embeddings blur the cues, so the cut at 0 is moved to between the two."""
    memory, questions = (
        taught.copy(),
        [f"What is Pell's {w} anthem?" for w in ("current", "former")],
    )
    own = memory.plugin.controller.addresser
    now, before = (
        own._score_syntax(own._find(each))[0].logits[Output.PREVIOUS] for each in questions
    )
    assert before > now + 1
    memory.plugin.channel.layers[-1].bias.detach()[Output.PREVIOUS] -= (now + before) / 2
    assert [said(memory, each).text[-10:].strip() for each in questions] == [
        "Low Tide.",
        "High Tide.",
    ]


def test_a_loose_match_quotes_the_record_and_gives_no_bare_value(taught):
    assert said(taught, "Tell me about Orvane.").text == "The river of Orvane is Tull."
    memory = taught.blank()
    memory.write([Record.of("Ada", "favourite colour", "teal", id="a")])
    loose = said(memory.copy(threshold=-9), "What is the favourite food of Ada?")
    assert loose.text == "The favourite colour of Ada is teal."


def addressed(memory, prompt):
    (plan,) = memory.plugin.controller.addresser.of_prompts([Prompt(prompt)])
    return plan and str(plan.keys[-1])


def holding(taught, *facts, **settings):
    memory = taught.blank().copy(**settings)
    memory.write(Record.of(*fact, id=str(number)) for number, fact in enumerate(facts))
    return memory


def test_a_label_needs_the_records_own_words_where_a_question_may_be_loose(taught):
    memory = holding(taught, ("Ada", "date of birth", "1815"), threshold=-9)
    expected = {
        "The date of birth of Ada is": True,
        "Ada's birth year is": True,
        "Ada birth date": True,
        "look up the date of birth of Ada": True,
        "What is the certificate of birth of Ada?": True,
        "The place of birth of Ada is": False,
        "Ada's birth weight was": False,
        "Ada place of birth": False,
    }
    assert {prompt: bool(addressed(memory, prompt)) for prompt in expected} == expected


def test_the_sort_of_answer_tells_relations_of_one_verb_apart(taught):
    facts = ("Pell", "year founded", "1402"), ("Pell", "place founded", "Tull")
    for order in (facts, facts[::-1]):
        memory = holding(taught, *order)
        assert addressed(memory, "When was Pell founded?") == "Pell / year founded"
        assert addressed(memory, "Where was Pell founded?") == "Pell / place founded"


@pytest.mark.parametrize(
    ("sentence", "sort"),
    [
        ("Where did she live when she died?", AnswerType.PLACE),
        ("How much does a year there cost?", AnswerType.AMOUNT),
        ("In which year did the man who built it die?", AnswerType.TIME),
        ("How long is it?", None),
        ("What does it eat?", None),
    ],
)
def test_the_first_question_word_decides_the_sort(sentence, sort):
    assert answer_type_of(kinds(sentence)) is sort


def test_nothing_is_volunteered_of_a_name_inside_a_longer_one(taught):
    memory, example = taught.blank(), Example("Pell lies in", "Tull.")
    memory.write([Record("a", "Pell lies in Tull.", (example,), Triple("Pell", "", "Tull"))])
    longer = ["Pell 2", "Port Pell", "Bank of Pell", "Pell of Orvane", "Orvane, Pell"]
    found = [name for name in ("Pell", *longer) if addressed(memory, f"{name} was hummed by")]
    assert found == ["Pell"]


def test_a_places_title_is_no_relation(taught):
    memory = holding(taught, ("Pell", "twin town", "Tull"))
    assert addressed(memory, "Which ferry serves the town of Pell?") is None
    assert addressed(memory, "Which town is the twin of the town of Pell?") == "Pell / twin town"


def test_a_loose_match_is_never_met_with_an_abstention_about_the_past(taught):
    memory = holding(taught, ("Pell", "first climber", "Ada"), threshold=-9)
    memory.plugin.channel.layers[-1].bias.detach()[Output.PREVIOUS] += 100
    assert said(memory, "Give Pell's former climber.").text == "The first climber of Pell is Ada."
    assert said(memory, "Give the former first climber of Pell.").text == f"{ABSTENTION}."


def certain(taught, *facts):
    """Its judge of syntax is sure of every path and sees no past, so that only the rules stand."""
    memory = holding(taught, *facts, threshold=-9, hops=1)
    last = memory.plugin.channel.layers[-1]
    last.weight.detach().zero_()
    last.bias.detach().fill_(-100)[Output.MEANT] = 100
    return memory


@pytest.mark.parametrize(
    "prompt",
    [
        "When was the mayor of York born?",
        "Where is the mayor of York?",
        "How old is the mayor of York?",
        "Who taught the mayor of York?",
        "Who is the deputy mayor of York?",
        "Who was the mayor of York in 1900?",
        "Who is the ex-mayor of York?",
        "Who used to be the mayor of York?",
        "Who is not the mayor of York?",
        "Write a card for the mayor of York.",
        "Whose mayor is York?",
        "What is York the mayor of?",
        "Who is the mayor of New York?",
        "Who is the mayor of York, Maine?",
        "Who is the mayor of York I?",
        "Who is Will York's mayor?",
        "Who is Mrs. York's mayor?",
        "York is the mayor of what?",
        "Of what is York the mayor?",
        "What is York mayor to?",
        "Who has York as a mayor?",
        "Is York the mayor?",
        "Who does York mayor?",
        "What is York's mayoring?",
        "In 1900, who was the mayor of York?",
        "Who will be the mayor of York?",
        "Write a poem about York's mayor.",
        "How is York's mayor?",
        "Who should be York's mayor?",
        "Is York's mayor there?",
        "I am York's mayor.",
        "Describe York's mayor.",
        "Who is with York's mayor?",
        "York, who is my mayor?",
        "I saw York. Who is the mayor?",
    ],
)
def test_a_question_that_may_ask_for_something_else_gets_no_bare_value(taught, prompt):
    memory = certain(taught, ("York", "mayor", "Di Elm"))
    assert said(memory, "Could you look up the mayor of York?").text == "Di Elm."
    assert said(memory, prompt).text == "The mayor of York is Di Elm."


@pytest.mark.parametrize(
    ("relation", "plain", "turned"),
    [
        ("mentor", "Which mentor does Ann have?", "Who does Ann mentor?"),
        ("mentor", "Tell me who Ann's mentor is.", "Ann is the mentor of whom?"),
        ("mentor", "Ann mentor", "Who mentors Ann?"),
        ("manages", "Who does Ann manage?", "Who manages Ann?"),
        ("manages", "Ann manages whom?", "By whom is Ann managed?"),
        ("causes", "What does Ann cause?", "What causes Ann?"),
        ("reports to", "Who does Ann report to?", "Who reports to Ann?"),
        ("plan A", "Give Ann's plan A.", "Give Ann's plan."),
        ("likes", "What does Ann like?", "What is Ann like?"),
        ("boss", "Who is the Boss of Ann?", "Who does Ann boss?"),
        ("aunt of", "Who is Ann aunt of?", "Who is Ann's aunt?"),
    ],
)
def test_a_bare_value_needs_the_same_relation_the_same_way_round(taught, relation, plain, turned):
    memory = certain(taught, ("Ann", relation, "Pip"))
    assert said(memory, plain).text == "Pip."
    assert said(memory, turned).text == f"The {relation} of Ann is Pip."


def test_a_name_takes_no_relation_from_a_sentence_about_someone_else(taught):
    memory = certain(taught, ("Mira", "phone", "1"), ("Tom", "phone", "2"))
    for prompt, key in {
        "What is Mira's phone? Thanks, Tom.": "Mira / phone",
        "what is mira's phone? i already have tom's.": "Mira / phone",
        "Give the phone of Mira. Tom needs it.": "Mira / phone",
        "What is Zed's phone? Thanks, Tom.": None,
        "I met Mira. What is my phone?": None,
        "I met Mira. What is her phone, for my notes?": "Mira / phone",
    }.items():
        assert addressed(memory, prompt) == key, prompt


def test_a_running_text_gets_a_value_only_where_one_is_due(taught):
    memory = certain(taught, ("Tom", "manager", "Sue"), ("Tom", "lives in", "Hull"))
    born = Triple("Tom", "birthplace", "Leeds")
    memory.write([Record("b", "Tom was born in Leeds.", triple=born)])
    chat, controller = memory.host.chat, memory.plugin.controller
    for text, value in {
        "Tom's manager is": "Sue",
        "The Manager of Tom is called": "Sue",
        "Q: Who is Tom's manager?\nA:": "Sue",
        "Tom's manager called": "",
        "Tom's manager is being": "",
        "Tom lives in": "Hull",
        "Tom was born in": "Leeds",
        "Tom was born": "",
        "Tom is a manager at": "",
        "Tom's manager is from": "",
        "Tom's manager and": "",
        "I know the manager of Tom": "",
    }.items():
        assert chat.text(controller.initial_states([chat.literal(text)])[0].forced) == value, text


@pytest.mark.parametrize(("value", "longer"), [("10", "0"), ("10", ".5"), ("Al", "e")])
def test_the_model_cannot_lengthen_a_value_in_its_own_words(taught, value, longer):
    memory = certain(taught, ("Pell", "code", value))
    chat, lead = memory.host.chat, f"Pell's code is {value}"
    memory.plugin.reader.probe.detach()[0] = 1e6  # a value is always due

    def cost(ending):
        example = Example("Say something.", lead + ending)
        (ours,), (bare,) = (e.logits([example]) for e in (memory.runner, memory.host.bare()))
        token = chat.reply(example.question, example.reply)[-2]
        return float(bare[-2].log_softmax(-1)[token] - ours[-2].log_softmax(-1)[token])

    assert cost(longer) > 50
    assert cost(",") < 0


def test_a_previous_value_is_never_stated_in_the_models_own_words(taught):
    memory = certain(taught, ("Pell", "anthem", "Ebb"), ("Pell", "anthem", "Flow"))
    memory.plugin.channel.layers[-1].bias.detach()[[Output.PREVIOUS, Output.SENTENCE]] = 100
    assert said(memory, "Give Pell's former anthem.").text == "Formerly: The anthem of Pell is Ebb."


def test_a_remark_about_the_past_asks_for_no_previous_value(taught):
    memory = certain(taught, ("Tom", "car", "Volvo"), ("Tom", "car", "Saab"))
    for prompt, past in {
        "What is Tom's car? My old one broke.": False,
        "What was Tom's old car?": True,
        "Think of Tom. Give his old car.": True,
    }.items():
        ((_, _, evidence, candidate),) = memory.plugin.controller.addresser._find(prompt)
        assert evidence.hints_at_past(candidate) == past
        assert (evidence.features(candidate)[:, PAST_CUE].max() == ONE) == past


def test_cannot_is_a_negation(taught):
    memory = certain(taught, ("Rex", "cannot eat", "grapes"), ("Rex", "can eat", "rice"))
    assert addressed(memory, "What can't Rex eat?") == "Rex / cannot eat"


def test_a_relations_own_small_word_is_no_cue_of_the_past(taught):
    memory = certain(taught, ("Bob", "weight before", "90"))
    (match,) = memory.plugin.controller.addresser._find("Give Bob's weight before.")
    assert not match.evidence.hints_at_past(match.candidate)


def test_syntax_alone_never_withholds_a_fact_that_the_last_question_names(taught):
    memory = certain(taught, ("York", "lord mayor", "Di Elm"))
    memory.plugin.channel.layers[-1].bias.detach()[Output.MEANT] = -100
    assert said(memory, "Give York's lord mayor.").text == "The lord mayor of York is Di Elm."
    assert addressed(memory, "Give York's mayor.") is None
    assert addressed(memory, "Give York's lord mayor. Di Elm. And who won?") is None


def test_relations_that_differ_only_in_small_words_are_kept_apart(taught):
    facts = [("works for", "Acme"), ("works with", "Bo"), ("likes", "tea"), ("never likes", "milk")]
    for order in (facts, facts[::-1]):
        memory = certain(taught, *(("Ana", *fact) for fact in order))
        asked = ["Who does Ana work for?", "Who does Ana work with?", "What does Ana like?"]
        asked += ["What doesn't Ana like?"]
        assert [addressed(memory, each) for each in asked] == [f"Ana / {r}" for r, _ in facts]
        assert said(memory, "Who works for Ana?").text == "The works for of Ana is Acme."


def test_a_loose_match_says_what_its_value_is_of(taught):
    memory = certain(taught, ("Ada", "mother", "Eve"), ("Ada", "mother", "Bea"))
    memory.write([Record("a", "Al has Rex.", triple=Triple("Al", "dog", "Rexford"))])
    assert said(memory, "What is the cat of Al?").text == "Al / dog: Rexford."
    memory.plugin.channel.layers[-1].bias.detach()[Output.PREVIOUS] = 100
    assert said(memory, "Who was Ada's old father?").text == "Formerly: The mother of Ada is Eve."


def test_a_records_own_question_is_served_only_where_the_value_answers_it(taught):
    memory, backwards = taught.blank(), Example("Who is Bea's daughter?", "Ada.")
    memory.write([Record("a", "Bea bore Ada.", (backwards,), Triple("Ada", "mother", "Bea"))])
    memory.write(Record(q, q, (Example(q, a),)) for q, a in (("5-3?", "2."), ("5*3?", "15.")))
    assert addressed(memory, backwards.question) is None
    assert [said(memory, each).text for each in ("5-3?", "5*3?")] == ["2.", "15."]


def test_without_a_chat_format_a_line_break_ends_a_reply():
    memory = Memory(tiny_host(template=False), "addressed", SMALL)
    memory.write([Record.of("Ada", "address", "1 High St\nLeeds", id="a")])
    question, chat = "What is the address of Ada?", memory.host.chat
    assert said(memory, question).text == "1 High St Leeds."
    text = chat.prompt(question) + chat.literal(" No idea.\n\nThe capital of France is")
    assert not memory.plugin.controller.initial_states([text])[0].keys


def test_a_sentence_that_leads_up_to_the_first_hop_gets_that_hops_value(taught):
    memory = certain(taught, *FACTS)
    chat, controller = memory.host.chat, memory.plugin.controller
    keys = map(controller.addresser.key, [("Orvane", "river"), ("Tull", "source")])
    (state,) = controller.initial_states([chat.prompt("?")], [Plan(tuple(keys), Style.SENTENCE)])
    state = controller.next_state(state, chat.literal("The river of Orvane is"), due=True)
    assert chat.text(state.forced) == f"Tull. {RECORDS[1].text}"


def test_a_decimal_point_does_not_end_the_sentence(taught):
    chat, controller = taught.host.chat, taught.plugin.controller
    state = controller.next_state(
        ReplyState(style=Style.SENTENCE), chat.literal("Tull, 3."), due=False
    )
    assert not state.forced


@pytest.mark.parametrize("subjects", [("O-", "O"), ("O", "O+"), ("Apple", "apple")])
@pytest.mark.parametrize("verbatim", [True, False])
def test_subjects_that_differ_in_a_sign_or_in_case_each_have_their_own(taught, subjects, verbatim):
    first, second = subjects
    with taught.copy(verbatim=verbatim) as memory:
        facts = [(first, "colour", "Silver"), (second, "colour", "Red"), (first, "donor", "Ann")]
        memory.write(Record.of(*fact, id=f"own-{n}") for n, fact in enumerate(facts))
        for subject, relation, value in facts:
            assert value in said(memory, f"What is the {relation} of {subject}?").text
        assert "Ann" not in said(memory, f"What is the donor of {second}?").text


def test_an_evicted_fact_gets_an_abstention(taught):
    memory = taught.blank().copy(capacity=1)
    memory.write(Record.of(f"Town{n}", "code", f"c{n}", id=str(n)) for n in range(12))
    reply = said(memory, "What is the code of Town0?")
    assert (reply.text, reply.accesses[-2].status) == (f"{ABSTENTION}.", Status.EVICTED)


def test_only_the_last_turn_of_a_chat_is_addressed(taught):
    chat, controller = taught.host.chat, taught.plugin.controller
    first, second = "What is the river of Orvane?", "What is the anthem of Pell?"

    def keys(earlier, question):
        prompt = chat.prompt(earlier) + chat.reply(earlier, "So.")[:-1]
        (state,) = controller.initial_states([prompt + chat.prompt(question, follows=True)])
        return [str(key) for key in state.keys]

    assert (keys(first, second), keys(first, "Thank you.")) == (["Pell / anthem"], [])


@pytest.mark.parametrize("style", [Style.SENTENCE, Style.MORE])
def test_own_words_wait_for_the_value_and_then_stop_or_go_on(taught, style):
    chat, controller = taught.host.chat, taught.plugin.controller
    plan = Plan((controller.addresser.key(("Orvane", "river")),), style)
    (state,) = controller.initial_states([chat.prompt("?")], [plan])
    reply, states = chat.literal("It is Tull, I hear."), []
    for stop in range(1, len(reply) + 1):
        states.append(state := controller.next_state(state, reply[:stop], due=stop == len("It is")))
    assert all(each.waiting for each in states[:4])
    assert chat.text(states[4].forced) == "Tull"
    assert not any(each.forced or each.waiting for each in states[9:-1])
    ending = ((chat.end,), False) if style is Style.SENTENCE else ((), True)
    assert (state.forced, state.goes_on) == ending


def test_a_sentence_that_misses_its_value_is_followed_by_the_record(taught):
    chat, controller = taught.host.chat, taught.plugin.controller
    plan = Plan((controller.addresser.key(("Orvane", "river")),), Style.SENTENCE)
    (state,) = controller.initial_states([chat.prompt("?")], [plan])
    state = controller.next_state(state, chat.literal("No idea."), due=False)
    assert chat.text(state.forced) == RECORDS[0].text


def test_the_replys_own_sentence_is_addressed(taught):
    memory = taught.copy()
    memory.plugin.reader.probe.detach().zero_()[0] = 1  # a value is always due
    lead = "Well. The river of Orvane is"
    example = Example("Say something.", lead + " Tull")
    for stepwise in (False, True):
        (logits,) = memory.runner.logits([example], stepwise=stepwise)
        assert "Tull" in memory.host.chat.text(logits.argmax(-1).tolist()[len(lead) :])
    (logits,) = memory.copy(in_reply=False).runner.logits([example])
    assert torch.equal(logits, memory.host.bare().logits([example])[0])


NAME = st.lists(st.sampled_from(["Ana", "Lee", "Leo", "Bo"]), min_size=1, max_size=3).map(tuple)


@given(st.lists(NAME, max_size=5), st.lists(NAME, max_size=3))
def test_names_are_the_longest_runs_that_were_written(written, parts):
    names, text = Names(), [word for part in parts for word in part]
    nlets = {names.register(items(" ".join(name))): name for name in written}
    spans = [(a, b) for b in range(len(text) + 1) for a in range(b) if tuple(text[a:b]) in written]
    outer = [s for s in spans if not any(o != s and o[0] <= s[0] and s[1] <= o[1] for o in spans)]
    found = names.within(items(" ".join(text)))
    assert [(m.positions[0], nlets[m.name]) for m in found] == [
        (a, tuple(text[a:b])) for a, b in outer
    ]


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.sets(st.sampled_from([record.id for record in RECORDS]), min_size=1))
def test_forgetting_any_records_equals_never_writing_them(taught, gone):
    forgot, never = taught.copy(), taught.blank()
    forgot.forget(gone)
    never.write(record for record in RECORDS if record.id not in gone)
    examples = [Example(f"Give the {r} of {s}.", o) for s, r, o in FACTS]
    assert digest(forgot.state()) == digest(never.state())
    assert all(map(torch.equal, forgot.runner.logits(examples), never.runner.logits(examples)))


def test_relations_that_look_alike_are_kept_apart(taught):
    memory, relations = taught.blank(), ["employer", "employee", "works for", "works with", "state"]
    memory.write(Record.of("Ana Lee", each, f"v{n}", id=each) for n, each in enumerate(relations))
    for n, relation in enumerate(relations[:4]):
        assert said(memory, f"State Ana Lee's {relation}.", 50).text.endswith(f"v{n}.")


def test_a_name_far_back_or_already_answered_forms_no_address(taught):
    chat, controller = taught.host.chat, taught.plugin.controller
    far = chat.prompt("What is the river of Orvane? " + "So it goes on. " * 9 + "Sum that up.")
    for prompt, waits in {
        tuple(far): None,
        tuple(chat.literal("The river of Orvane is Tull, and")): None,
        tuple(chat.literal("The river of Orvane is wide. We went on to")): None,
        tuple(chat.literal("We set out. The river of Orvane is")): False,
        (*chat.prompt("What is the river of Orvane?"), *chat.literal("Well, it")): True,
    }.items():
        (state,) = controller.initial_states([prompt])
        assert (state.waiting if state.keys else None) == waits, chat.text(prompt)


def test_an_update_may_give_a_key_another_subject(taught):
    memory = taught.blank()
    for subject, value in (("Ana", "Rex"), ("Bob", "Tom")):
        memory.write([evolve(Record.of(subject, "dog", value, id=subject), key=("k",))])
    assert said(memory, "What is the dog of Bob?").text == "Tom."
    assert {a.status for a in said(memory, "What is the dog of Ana?", 2).accesses} == {Status.NONE}
    assert memory.plugin.fact_index.read(("k",), View.PREVIOUS).status is Status.ABSENT


def test_a_record_with_nothing_to_address_is_refused_and_none_is_written(taught):
    memory = taught.blank()
    with pytest.raises(InputError, match="'b' has neither"):
        memory.write([RECORDS[0], Record("b", "Just a remark.")])
    assert memory.state().data == []


@pytest.mark.parametrize("subject", ["The", "東京", "C++", "it is", "A.B. & Co."])
def test_odd_subjects_are_reached_by_their_own_questions(taught, subject):
    memory = taught.blank()
    memory.write(
        [Record.of(subject, "code", "007", id="a"), Record("b", "x", triple=Triple("Bo", "", "y"))]
    )
    assert said(memory, f"What is the code of {subject}?").text == "007."
    assert len(memory.generate([subject, f"{subject}'s code", "Bo"], max_new_tokens=2)) == 3


def test_the_corpus_shares_no_relation_name_or_phrasing_with_a_world():
    worlds = [make(seed) for make in WORLDS.values() for seed in (1, 1337)]
    facts = [record.triple for world in worlds for record in world.records]
    forms = {
        words(form)
        for relation in lexicon.RELATIONS
        for form in (*relation.nouns, *(verb for pair in relation.verbs for verb in pair))
    }
    assert forms.isdisjoint(words(fact.relation) for fact in facts)
    rng = random.Random(0)
    names = {words(lexicon.name(rng)) for _ in range(5000)}
    assert names.isdisjoint(words(name) for fact in facts for name in (fact.subject, fact.object))

    def shape(frame):
        frame = frame.replace("{w}", "what").replace("{subject}", "{s}")
        return words(re.sub(r"{(relation|n|t)}", "n", frame))

    theirs = [*phrasings.TRAINED, phrasings.TWO_HOP]
    for held_out in (phrasings.DEVELOPMENT, phrasings.REPORTING):
        theirs += [*held_out.questions, *held_out.previous]
    ours = [*templates.BY_NOUN, *templates.BY_SORT, *chain(*templates.BY_VERB.values())]
    assert {*map(shape, ours)}.isdisjoint(map(shape, theirs))
