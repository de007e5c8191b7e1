import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from memrig.panels import Probe
from memrig_harness.scoring import is_correct, leaks, leaks_unicode, words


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
