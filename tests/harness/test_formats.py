"""Spreadsheets, Parquet, notes, chat logs, and a table's own names for its columns."""

import datetime
import json
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from memrig import InputError
from memrig.conformance import tiny_host
from memrig_harness.measure.scoring import is_correct
from memrig_harness.worlds import load_world

HEADER = ["subject", "relation", "object"]


def world(contents, name="data.json", **options):
    text = contents if isinstance(contents, str | bytes) else json.dumps(contents)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_world(name, 0, **options)


def texts(loaded):
    return [record.text for record in loaded.records]


def values(loaded):
    return [record.triple.object for record in loaded.records]


def test_a_workbook_reads_as_it_shows():
    book = openpyxl.Workbook()
    sheet, cover, more = book.active, book.create_sheet("Cover"), book.create_sheet("More")
    shown = {
        "007": (7, "000"),
        "3.10": (3.1, "0.00"),
        "13%": (0.125, "0%;-0%"),
        "12": (12.0, "General"),
    }
    shown |= {"0.3": (0.1 + 0.2, "General"), "1990-03-04": (datetime.date(1990, 3, 4), "d/m/yy")}
    for row in (["Our facts"], [], HEADER):
        sheet.append(row)
    for number, (value, form) in enumerate(shown.values()):
        sheet.append(["Bo", f"figure {number}", value])
        sheet.cell(sheet.max_row, 3).number_format = form
    cover.append(["Made in May", "#DIV/0!"])
    more.append(HEADER[::-1])
    more.append(["Rex", "pet", "Cy"])
    book.save("facts.xlsx")
    loaded = load_world("facts.xlsx", 0)
    assert values(loaded) == [*shown, "Rex"]
    assert "The sheet 'Cover' has no known header, and was skipped." in loaded.notes
    more.append(["#N/A", "pet", "Di"])
    book.save("facts.xlsx")
    with pytest.raises(InputError, match="sheet 'More', row 3: a cell holds the error #N/A"):
        load_world("facts.xlsx", 0)


@pytest.mark.parametrize(
    ("column", "shown"),
    [
        (pyarrow.array([0.1, 29.0], "float32"), ["0.1", "29"]),
        (pyarrow.array([12345678901.0, 1e-7]), ["12345678901", "0.0000001"]),
        (pyarrow.array([b"Rex", b"Mog"]), ["Rex", "Mog"]),
        (pyarrow.array([2**60, 0]), [str(2**60), "0"]),
        (pyarrow.array(["007", "NA"]).dictionary_encode(), ["007", "NA"]),
        (pyarrow.array([datetime.datetime(1990, 3, 4)] * 2), ["1990-03-04"] * 2),
        (pyarrow.array([1.0, float("nan")]), None),
    ],
)
def test_parquet_keeps_its_values(column, shown):
    parquet.write_table(pyarrow.table([["Bo", "Cy"], ["x", "x"], column], HEADER), "facts.parquet")
    if shown:
        assert values(load_world("facts.parquet", 0)) == shown
    else:
        with pytest.raises(InputError, match="row 2: 'object' is empty"):
            load_world("facts.parquet", 0)


LONG = "The ferry to Pell leaves at noon on weekdays, unless the tide is", "out."
NOTES = ["Bo keeps bees", "2*3*4 is <b>24</b>.", " ".join(LONG)]


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("notes.md", f"# Notes\n\n- {NOTES[0]}\n- {NOTES[1]}\n\n{LONG[0]}\n{LONG[1]}\n"),
        ("notes.txt", f"{NOTES[0]}\r\n* {NOTES[1]}\r\n\r\n{LONG[0]}\r\n{LONG[1]}"),
        ("notes.json", NOTES),
        ("notes.jsonl", "\n".join(json.dumps({"text": each}) for each in NOTES)),
    ],
)
def test_notes_are_records_word_for_word(name, contents):
    assert texts(world(contents, name)) == NOTES


def test_long_notes_without_full_stops_stay_apart():
    lines = [LONG[0], "Bo keeps bees", "Text", "1990. A good year."]
    assert texts(world("\n".join(lines), "notes.txt")) == lines


def test_a_markdown_cell_is_read_as_it_shows():
    table = "|subject|relation|object|\n|-|-|-|\n|Bo|firm|AT&amp;T|\n|Bo|pet|[Rex](x) a\\_b|\n"
    assert values(world(table, "facts.md")) == ["AT&T", "Rex a_b"]


def test_a_persons_name_stays_with_their_words():
    styled = ["I keep ", {"type": "bold", "text": "bees"}, " only"]
    assert texts(world({"messages": [{"from": "Bo", "text": styled}]})) == ["Bo: I keep bees only"]


def test_columns_maps_any_table(harness):
    table = "Subject,Who,What,Value\nRe: pets,Bo,pet,Rex\n"
    columns = {"who": "subject", "What": "relation", "value": "object"}
    assert texts(world(table, "mail.csv", columns=columns)) == ["The pet of Bo is Rex."]
    done = harness("world", "mail.csv", "--set", "columns=Who=question, Value=answer")
    assert "Bo Rex." in done.out
    for typed, cause in (("subject=Whom,x=object", "columns maps 'x'"), ("who", "must be pairs")):
        assert cause in harness("world", "mail.csv", "--set", f"columns={typed}").err


def test_an_encoding_can_be_named_and_a_guess_shows_what_it_gave():
    contents = "subject,relation,object\nBo,town,Plzeň\n".encode("cp1250")
    assert values(world(contents, "facts.csv", encoding="cp1250")) == ["Plzeň"]
    assert "«Plzeò»" in world(contents, "facts.csv").notes[1]
    for encoding, cause in (("utf-8", "it is not utf-8"), ("klingon", "unknown encoding")):
        with pytest.raises(InputError, match=cause):
            world(contents, "facts.csv", encoding=encoding)


def test_a_list_that_is_not_read_is_named():
    loaded = world({"facts": [dict(zip(HEADER, "abc", strict=True))], "more": [{"x": "y"}]})
    assert "Only the list 'facts' was read, and not 'more'." in loaded.notes


SAID = ["My locker is 007.", "Noted."]
TURNS = [{"role": role, "content": said} for role, said in zip("ua", SAID, strict=True)]


def node(text, parent):
    return {"message": {"author": {"role": "user"}, "content": {"parts": [text]}}, "parent": parent}


@pytest.mark.parametrize(
    "contents",
    [
        [{"messages": [each]} for each in TURNS],
        [[each] for each in TURNS],
        [{"messages": []}, {"messages": TURNS}],
        [{"conversations": [{"from": "human", "value": each} for each in SAID]}],
        {"messages": [{"role": "user", "content": [{"type": "text", "value": e}]} for e in SAID]},
        {"contents": [{"role": "user", "parts": [{"text": each}]} for each in SAID]},
        [{"name": "A chat", "chat_messages": [{"sender": "human", "text": e} for e in SAID]}],
        [
            {
                "current_node": "c",
                "mapping": {
                    "root": {"message": None, "parent": None},
                    "c": node(SAID[1], "a"),
                    "b": node("An abandoned edit.", "a"),
                    "a": node(SAID[0], "root"),
                },
            }
        ],
    ],
)
def test_chat_logs(contents):
    assert texts(world(contents)) == SAID


TALK = {
    "session_10": [{"speaker": "Cy", "dia_id": "D10:1", "text": "Mine is Mog."}],
    "session_2": [{"speaker": "Bo", "dia_id": "D2:1", "text": "My dog is Rex."}],
    "session_2_date_time": "8 May",
}
QA = [
    {"question": "What is Bo's dog?", "answer": "Rex", "evidence": ["D2:1"]},
    {"question": "What is Bo's cat?", "adversarial_answer": "Mog", "evidence": ["D10:1"]},
]


@pytest.mark.parametrize("contents", [TALK | {"qa": QA}, [{"conversation": TALK, "qa": QA}]])
def test_a_dialogues_answer_key_is_asked_and_never_written(contents, run):
    loaded = world(contents)
    assert texts(loaded) == ["(8 May) Bo: My dog is Rex.", "Cy: Mine is Mog."]
    assert not any(record.examples for record in loaded.records)
    assert [(p.answer, p.records) for p in loaded.probes["recall"]] == [("Rex", ("record-1",))]
    done = run("bm25", "--world", "data.json")
    assert (done.status, done.values["read_accuracy"]) == (0, 1)


def test_longmemeval_is_no_list_of_questions_and_answers():
    sessions = [[TURNS[0] | {"has_answer": True}], TURNS[1:]]
    loaded = world([{"question": "Which locker?", "answer": "007", "haystack_sessions": sessions}])
    assert (texts(loaded), loaded.probes["recall"][0].records) == (SAID, ("record-1",))


def test_qaedit_and_wikibio():
    edit = {"subject": "Pell", "prompt": "Who rules Pell?", "rephrase": "Pell's ruler?"}
    edit |= {"target": "Bo", "locality": [{"loc": "who sang it", "loc_ans": "Cy"}]}
    loaded = world([edit, edit | {"prompt": "What ends Pell?", "target": ")"}])
    assert [len(loaded.probes[name]) for name in ("recall", "paraphrase", "locality")] == [1] * 3
    assert "Questions whose answer has no word to score, left out: 2." in loaded.notes
    passage = {"text": "Bo was born in Pell.", "labels": "He kept bees.", "concept": "bo"}
    (probe,) = world([passage]).probes["recall"]
    assert (probe.question, probe.answer) == (passage["text"], passage["labels"])


def rewrite(subject, value):
    targets = {"target_new": {"str": value}, "target_true": {"str": "Peru"}}
    return {"subject": subject, "prompt": "{} lives in", "question": f"{subject}'s home?"} | targets


def test_a_neighbours_answer_is_not_asked():
    pairs = [["Cy lives in", "Chad"], {"prompt": "Di lives in", "target": "Mali"}, "Ed lives in"]
    loaded = world([{"requested_rewrite": rewrite("Bo", "Fiji"), "neighborhood_prompts": pairs}])
    assert [each.question[:2] for each in loaded.probes["locality"]] == ["Cy", "Di", "Ed"]


def test_a_repeated_edit_counts_once_and_an_earlier_hop_is_no_answer():
    chain = [
        ["Bo", "home", "Oslo"],
        ["Oslo", "twin", "Thai Quarter"],
        ["Thai Quarter", "tongue", "Thai"],
    ]
    case = {"requested_rewrite": [rewrite("Bo", "Oslo")], "questions": ["Which tongue?"]}
    case |= {"new_answer": "Thai", "orig": {"new_triples_labeled": chain}}
    loaded = world([case] * 3)
    assert [len(loaded.probes[name]) for name in ("recall", "paraphrase", "composition")] == [1] * 3
    marks = [is_correct(e, loaded.probes["composition"][0]) for e in ("Thai Quarter.", "Thai.")]
    assert marks == [False, True]


def test_an_answer_of_two_lines_is_scored_whole_without_a_template(harness):
    host = tiny_host(template=False)
    host.model.save_pretrained("model")
    host.chat.tokenizer.save_pretrained("model")
    world([{"question": "Rules?", "answer": "Pay.\nSit."}])
    fixed = ["--model", "model", "--world", "data.json", "--panels", "recall", "--out", "run"]
    assert (
        harness(
            "run",
            "--mechanism",
            "lora",
            "--set",
            "epochs=150",
            "--set",
            "learning_rate=0.01",
            *fixed,
        ).status
        == 0
    )
    item = json.loads(Path("run/items.jsonl").read_text().splitlines()[0])
    assert (item["output"], item["correct"]) == ("Pay.\nSit.", True)


def test_a_value_that_the_context_cannot_hold_is_named(harness, model_dir):
    world("subject,relation,object\nBo,pet,Rex\nCy,motto," + "la " * 900, "facts.csv")
    done = harness("run", "--mechanism", "none", "--model", model_dir, "--world", "facts.csv")
    assert (done.status, "the answer of record-2, 'la la" in done.err) == (2, True)
