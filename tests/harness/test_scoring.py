import json

import pytest
from attrs import evolve
from hypothesis import assume, given
from hypothesis import strategies as st

from memrig import words
from memrig.panels import Probe
from memrig_harness.measure.scoring import VERSION, Pool, Rivals, is_correct, leaks, leaks_unicode


def probe(answer, *rivals, question="Which?", aliases=()):
    return Probe(id="", question=question, answer=answer, rivals=rivals, aliases=aliases)


@pytest.mark.parametrize(
    ("reply", "asked", "right"),
    [
        ("It is PARIS.", probe("Paris", "Rome"), True),
        ("**Paris**'s the one", probe("Paris"), True),
        ("Parisian", probe("Paris"), False),
        ("Paris or Rome", probe("Paris", "Rome"), False),
        ("", probe("Paris"), False),
        ("Farsi", probe("Persian", aliases=("Farsi",)), True),
        ("a mezzo-soprano", probe("mezzo soprano", "soprano"), True),
        ("a mezzo soprano", probe("soprano", "mezzo soprano"), False),
        ("mezzo soprano or soprano", probe("mezzo soprano", "soprano"), False),
        ("After May comes June.", probe("June", "May", question="What follows May?"), True),
        ("Is it red or blue?", probe("red", "blue", question="Is it red or blue?"), False),
        ("Red or blue.", probe("red", "blue", question="Is it red or blue?"), False),
        ("Is it red or blue? Red.", probe("red", "blue", question="Is it red or blue?"), True),
        ("Zoe\u0308", probe("Zoë"), True),
        ("Zoe", probe("Zoë"), False),
        ("STRASSE", probe("Straße"), True),
        ("\uff30aris", probe("Paris"), True),
        ("首都は東京です", probe("東京", "大阪"), True),
        ("भारती", probe("भारत"), False),
        ("It is 3.5", probe("3"), False),
        ("1/4", probe("4"), False),
        ("It is 3.", probe("3"), True),
        ("It is -3", probe("3"), False),
        ("9-4=5", probe("5", "4", "9", question="What is 9 minus 4?"), True),
        ("C++", probe("C", "C++"), False),
        ("<think>Rome?</think> Paris", probe("Paris", "Rome"), True),
        ("Rome?</think> Paris", probe("Paris", "Rome"), True),
        ("<think>Paris</think> No idea", probe("Paris"), False),
        ("<think>Paris", probe("Paris"), False),
    ],
)
def test_replies(reply, asked, right):
    assert is_correct(reply, asked) is right


@given(st.text(), st.lists(st.text(), max_size=4))
def test_every_gold_answer_scores_as_right(answer, rivals):
    assume(words(answer))
    parts = [answer[:cut] for cut in range(len(answer))]
    assert is_correct(answer, probe(answer, *rivals, *parts, f"{answer} too"))


@pytest.mark.parametrize(
    ("reply", "ascii", "unicode"),
    [
        ("It is dalorite.", True, True),
        ("Dalorites", False, False),
        ("Dálorite", False, True),
        ("Dalo\u200brite", False, True),
        ("\uff24alorite", False, True),
        ("这是Dalorite矿", True, True),
    ],
)
def test_leakage(reply, ascii, unicode):
    assert (leaks(reply, ["Dalorite"]), leaks_unicode(reply, ["Dalorite"])) == (ascii, unicode)


DEPTH, TYPE = probe("40", question="What is the depth of Skel?"), probe("O-", "AB+")
RIVER = probe("Wend", "Arle", question="What is the river of Brae?")
MONACO = probe("Monaco", question="What is the capital of Monaco?")
HOP = evolve(probe("Irish", question="What does Bo's country speak?"), bridge="Irish Republic")
LIST = evolve(probe("latex", "pollen"), also=("nuts",))
FILE = Rivals(Pool([]), [], file=Pool(["Wend", "Nile", "Po", "Don", "Ure"]))
RIGHT = [
    (DEPTH, ["40.0", "It is 40 m.", "forty", "$40.00", "Skel is 40, I think."]),
    (probe("2500"), ["2,500", "2 500", "2.5 thousand"]),
    (probe("2,500"), ["2500"]),
    (probe("3 million"), ["3,000,000", "three million"]),
    (probe("10 km"), ["10km"]),
    (probe("-4"), ["\N{MINUS SIGN}4", "\N{EN DASH}4"]),
    (probe("1"), ["It is one.", "1"]),
    (TYPE, ["O-", "It is O\N{MINUS SIGN}.", "She has O- blood."]),
    (probe("A", "B"), ["A", "Bo got an A.", "Bo got an A in maths."]),
    (probe("no", "yes"), ["No.", "No, she is a guest.", "The status is no."]),
    (probe("May", "June"), ["May comes next.", "It is in May this year."]),
    (probe("Welsh", "IS", "IT"), ["It is Welsh."]),
    (probe("India", aliases=("IN",)), ["The code is IN."]),
    (RIVER, ["Not Arle, but Wend.", "I am not sure, but it is Wend.", "Wend. I know no more."]),
    (RIVER, ["Wend, which runs past the town and into Arle.", "Wend, in Kent, is its river."]),
    (probe("Persian", aliases=("Farsi",)), ["Persian or Farsi"]),
    (probe("Not Yet", question="Which song is not hers?"), ["It is Not Yet."]),
    (MONACO, ["Monaco.", "The capital of Monaco is Monaco."]),
    (HOP, ["The Irish Republic speaks Irish."]),
    (LIST, ["nuts and latex", "latex, nuts."]),
    (probe("京都", "大阪"), ["京都です"]),
    (probe("부산"), ["부산입니다.", "부산에서"]),
    (probe("Bo Lee", question="Who wrote Never Again?"), ["The author of Never Again is Bo Lee."]),
    (probe("ham", question="What does Bo not eat?"), ["Bo does not eat ham."]),
    (probe("dog", "cat", question="Is it a cat or a dog?"), ["A dog.", "It is a dog"]),
    (probe("1990"), ["Monday, May 12, 1990"]),
    (RIVER, ["Yes, Wend. Thanks!", "The Wend is not only its river."]),
    (evolve(LIST, also=("nuts", "soy")), ["1. latex\n2. nuts\n3. soy"]),
    (probe("3.10", "3.1"), ["3.10"]),
    (probe("5%"), ["5 percent"]),
    (probe("5 MİLLİON"), ["5 MİLLİON"]),
    (probe("ไทย"), ["ภาษา ไทย"]),
]
WRONG = [
    (DEPTH, ["40 million", "40 000", "30-40", "30 to 40", "40:15", ".40", "\N{EN DASH}40", "40s"]),
    (probe("007"), ["7"]),
    (probe("1"), ["It is one of the largest."]),
    (TYPE, ["O", "O+", "o-"]),
    (probe("A", "B"), ["A+", "A-", "I am a model.", "A good question!", "the A-list"]),
    (probe("no", "yes"), ["I have no record of her.", "No, I do not know her.", "No idea."]),
    (probe("India", aliases=("IN",)), ["He lives in Peru.", "In Peru."]),
    (probe("QZ41"), ["qz41"]),
    (RIVER, ["It is not Wend.", "Wend isn't its river.", "I don't know, Wend is new to me."]),
    (RIVER, ["Wend or Nile", "Nile, Po or Wend", "Wend, Nile, Po", "Nile, Wend and Po flow."]),
    (RIVER, ["Wend. Arle.", "- Wend\n- Nile\n- Po", "Arle, which runs on into the Wend."]),
    (RIVER, ["The river of Brae is Wend. The river of Brae is Arle."]),
    (probe("red"), ["It is red or green."]),
    (MONACO, ["I do not know the capital of Monaco.", "The capital of Monaco is Nice."]),
    (HOP, ["Bo is a citizen of the Irish Republic."]),
    (LIST, ["latex", "latex, nuts, pollen"]),
    (probe("京都", "大阪"), ["東京都にあります"]),
    (RIVER, ["It could be Wend, Nile, Po, Don.", "Perhaps:\n1. Wend\n2. Nile\n3. Po\n4. Don"]),
    (RIVER, ["It might be Wend, or it might be Nile.", "Wend is wrong.", "Wend cannot be it."]),
    (probe("Bo Lee"), ["It is not Dr. Bo Lee.", "None of them is Bo Lee."]),
    (probe("5"), ["$5 or $6", "5 kg, 6 kg, or 7 kg", "-$5"]),
    (probe("1"), ["That is a hard one."]),
    (probe("3.10", "3.1"), ["3.1"]),
    (probe("5%"), ["5 years"]),
    (
        evolve(RIVER, rivals=FILE),
        ["Wend Nile Po Don Ure", "Wend is fine. So are Nile by Po; Don by Ure."],
    ),
    (probe("三"), ["三十"]),
    (probe("부산"), ["부산대학교"]),
]


@pytest.mark.parametrize(
    ("asked", "reply", "right"),
    [
        (asked, reply, right)
        for right, table in ((True, RIGHT), (False, WRONG))
        for asked, replies in table
        for reply in replies
    ],
    ids=lambda each: getattr(each, "answer", None),
)
def test_a_value_is_compared_as_what_it_is_and_must_be_asserted(asked, reply, right):
    assert is_correct(reply, asked) is right


def test_runs_of_two_scorers_are_not_paired(run, harness):
    old, new = (run(name, "--limit", 1, "--panels", "recall") for name in ("none", "bm25"))
    assert old.results["environment"].pop("scorer") == VERSION
    (old.folder / "results.json").write_text(json.dumps(old.results))
    done = harness("compare", old.folder, new.folder)
    assert (done.status, "scorer's version (1; 2)" in done.err) == (2, True)
