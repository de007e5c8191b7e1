import codecs
import csv
import io
import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memrig import InputError, training_examples, words
from memrig.panels import Probe
from memrig_harness.measure.scoring import Pool, Rivals, is_correct, parse
from memrig_harness.readers import parsing
from memrig_harness.report.pairing import gather
from memrig_harness.worlds import fingerprint, load_world

HEADER = ["subject", "relation", "object"]
ROWS = [
    ["Zoë Müller", "agent number", "007"],
    ["Namibia", "code", "NA"],
    ["Python", "version", "3.10"],
    ["Café “Nord”", "motto", 'Eat, drink; say "yes"'],
]


def delimited(rows=ROWS, header=HEADER, delimiter=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows([header, *rows])
    return text.getvalue()


def saved(contents, name="facts.csv"):
    if not isinstance(contents, str | bytes):
        contents = json.dumps(contents)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def world(contents, name="data.json", **options):
    return load_world(saved(contents, name), 0, **options)


def triples(loaded):
    return [[r.triple.subject, r.triple.relation, r.triple.object] for r in loaded.records]


def asked(loaded, name):
    return [(probe.question, probe.answer) for probe in loaded.probes[name]]


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(each) + "\n" for each in OBJECTS)
AS_SAVED = {
    "semicolons.csv": delimited(delimiter=";"),
    "tabs.csv": delimited(delimiter="\t"),
    "tabs.tsv": delimited(delimiter="\t", end="\r\n"),
    "mac.csv": delimited(end="\r"),
    "bom.csv": delimited().encode("utf-8-sig"),
    "unicode.txt": delimited(delimiter="\t", end="\r\n").encode("utf-16"),
    "big-endian.csv": codecs.BOM_UTF16_BE + delimited().encode("utf-16-be"),
    "windows.CSV": delimited(end="\r\n").encode("cp1252"),
    "decomposed.csv": unicodedata.normalize("NFD", delimited()),
    "case.csv": delimited(header=["Subject", " RELATION ", "Object"]),
    "title.csv": "sep=;\nOur facts, as of May;;\n;;\n" + delimited(delimiter=";"),
    "blank.csv": delimited([[], ROWS[0], ["", "", ""], *ROWS[1:], []]),
    "empty-columns.csv": delimited([["", *r, "", ""] for r in ROWS], ["", *HEADER, "", ""]),
    "reordered.csv": delimited([row[::-1] for row in ROWS], HEADER[::-1]),
    "joined.csv": delimited(ROWS[:2]) + delimited(ROWS[2:]),
    "marked.csv": delimited(ROWS[:2]) + "\ufeff" + delimited(ROWS[2:]),
    "turned.csv": delimited(ROWS[:2]) + delimited([r[::-1] for r in ROWS[2:]], HEADER[::-1]),
    "comment.csv": delimited(ROWS[:2]) + "# checked in May\n" + delimited(ROWS[2:]),
    "renamed.csv": delimited(ROWS[:2]) + delimited(ROWS[2:], ["head", "relation", "tail"]),
    "contents.json": {"contents": OBJECTS, "conversation": "c-1"},
    "predicate.csv": delimited(header=["subject", "predicate", "object"]),
    "table.md": "# Ours\n\n| Subject | Relation | Object |\n|---|:-:|--|\n"
    + "".join(f"| **{s}** | {r} | {o} |\n" for s, r, o in ROWS),
    "list.json": OBJECTS,
    "numbers.json": json.dumps(OBJECTS, indent=2).replace('"3.10"', "3.10"),
    "wrapped.json": {"title": "Ours", "facts": OBJECTS},
    "wide.json": json.dumps(OBJECTS, ensure_ascii=False).encode("utf-16"),
    "lines.jsonl": "\n" + LINES.replace("\n", "\r\n\r\n"),
    "lines.json": LINES.encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name):
    loaded = world(AS_SAVED[name], name)
    assert triples(loaded) == ROWS
    assert fingerprint(loaded) == fingerprint(world(delimited(), "clean.csv"))


TEXT = st.text(st.characters(exclude_categories=("C", "Z", "M")), min_size=1, max_size=6).filter(
    lambda text: words(text) and unicodedata.is_normalized("NFC", text)
)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.lists(TEXT, min_size=3, max_size=3), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_comes_back_and_its_answer_scores_as_right(rows, delimiter, encoding):
    text = delimited(rows, delimiter=delimiter).encode(encoding)
    loaded = world(text, "any.csv", repeats="update")
    assert triples(loaded) == rows
    assert all(is_correct(probe.answer, probe) for probe in loaded.probes["recall"])


REFUSED = {
    "a.csv": ("subject,relation,object\na,b,c\nd,e,\n", "row 3: 'object' is empty"),
    "b.csv": ("subject,relation,object\na,b,Paris, France\n", "row 2: it has more cells"),
    "c.csv": ('subject,relation,object\na,b,c\na,b,"open\nd,e,f\n', "row 3: a double quote"),
    "d.csv": (
        "subject,relation,value\na,b,c\n",
        "recognises the fields 'subject, relation, value'",
    ),
    "e.csv": ("subject,relation,object,Object\na,b,c,d\n", "row 1: the header has 'object' twice"),
    "f.csv": ("subject,relation,object\n", "no records"),
    "g.csv": ("\n", "empty"),
    "h.xlsx": (b"PK\x03\x04\x00\x00\x81\x8d", "not an xlsx workbook"),
    "h.parquet": (b"PAR1", "not a Parquet file"),
    "h.csv": (b"PK\x03\x04\x00\x00\x81\x8d", "not text"),
    "i.csv": ("subject,relation,object\na,b,-\n", "row 2: no reply could name '-'"),
    "j.csv": ("subject,relation,object\na,b," + "x" * 20_001, "row 2: 'object' is over 20,000"),
    "k.csv": ("subject,relation,object\na,b," + "x" * 10**6, "row 2: a cell is over 20,000"),
    "l.csv": (
        "subject,relation,object\na,b,c\n# seen, by Bo, in May\n",
        "row 3: it may be a comment",
    ),
    "m.csv": ("subject,relation,object\na,b,c\nd,e,f\nA,B,x\n", "row 2 and row 4 give 'a / b' two"),
    "o.csv": ("subject,relation,object\n#seen, by Bo, in May\n", "row 2: it may be a comment"),
    "a.md": ("|subject|relation|object|\n|-|-|-|\n|a|b|c|d|\n", "line 3: it has more cells"),
    "b.md": ("|name|town|\n|-|-|\n|a|b|\n", "recognises the fields 'name, town'; map them"),
    "a.txt": ("name\ttown\na\tb\n", "recognises the fields 'name, town'"),
    "i.json": ({"train": OBJECTS, "test": OBJECTS}, "the lists 'train' and 'test'"),
    "n.tsv": ('subject\trelation\tobject\na\tb\t"Hi\nc\td\t5"\n', "row 2: a double quote"),
    "a.jsonl": (LINES + '{"subject": "a",}\n', "line 5, column"),
    "b.jsonl": (LINES + '{"subject": "a"}\n', "line 5: 'relation' is missing"),
    "a.json": ([OBJECTS[0], OBJECTS[0] | {"object": ["x", "y"]}], "record 2: 'object' must be one"),
    "b.json": ([OBJECTS[0], 4], "record 2: it must be an object"),
    "c.json": ("[" * 10**6, "nested over 16 deep"),
    "d.json": ('[{"subject": ' + "[" * 20 + "]" * 20 + "}]", "record 1: it is nested over 16"),
    "e.json": ('[{"subject":"a","relation":"b","object":"c","object":"d"}]', "'object' twice"),
    "f.json": (
        '[{"subject":"a","relation":"b","object":"\\ud800"}]',
        "record 1: 'object' holds half",
    ),
    "g.json": ('[{"subject":"a","relation":"b","object":NaN}]', "record 1: 'object' is empty"),
    "h.json": ("[]", "no records"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_one_line_with_its_place_and_cause(harness, name):
    contents, cause = REFUSED[name]
    for command in (["world"], ["run", "--mechanism", "none", "--model", "absent", "--world"]):
        done = harness(*command, saved(contents, name))
        assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
        assert name in done.err
        assert cause in done.err
    assert not Path("runs").exists()


def test_a_file_past_the_limit_is_not_read():
    with open("huge.csv", "wb") as file:
        file.truncate(parsing.FILE_BYTES + 1)
    with pytest.raises(InputError, match="over 128 MiB"):
        load_world("huge.csv", 0)


def test_world_shows_what_was_read_and_its_json_is_a_facts_file(harness):
    text = "My facts\n" + delimited([[*row, "x"] for row in ROWS], [*HEADER, "Source"])
    shown = harness("world", saved(text.encode("cp1252"))).out
    assert "record-1  The agent number of Zoë Müller is 007." in shown
    assert all(each in shown for each in ("Windows-1252", "header is row 2", "not used: source"))
    listed = json.loads(harness("world", "facts.csv", "--json").out)
    assert [[fact[name] for name in HEADER] for fact in listed] == ROWS
    assert fingerprint(world(listed)) == fingerprint(load_world("facts.csv", 0))
    assert len(json.loads(harness("world", "facts.csv", "--json", "--limit", 2).out)) == 2


def test_the_generated_worlds_still_pair_with_released_results():
    shipped = {run.environment.world_fingerprint for run in gather([]).values()}
    assert shipped == {fingerprint(load_world("default", 1337))}


def test_the_last_of_conflicting_records_wins_and_chains_follow_it():
    rows = [
        ["Ann", "boss", "Bo"],
        ["Bo", "city", "Oslo"],
        ["Cy", "city", "Rome"],
        ["ann", "Boss", "Cy"],
    ]
    loaded = world(delimited(rows), "facts.csv", repeats="update")
    assert [answer for _, answer in asked(loaded, "recall")] == ["Oslo", "Rome", "Cy"]
    assert asked(loaded, "recall_contradicted") == [("What is the boss of Ann?", "Bo")]
    assert asked(loaded, "composition") == [("What is the city of the Boss of ann?", "Rome")]
    assert loaded.records[0].key == loaded.records[3].key
    assert set(loaded.probes["recall"][2].rivals) == {"Bo"}
    assert "Contradicted by a later one, which wins: 1." in loaded.notes[-1]
    first = world(delimited(rows), "facts.csv", limit=3)
    assert asked(first, "composition") == [("What is the city of the boss of Ann?", "Oslo")]


def test_own_wordings_are_used_and_format_fields_stay_text():
    header = [*HEADER, "statement", "question", "paraphrase"]
    rows = [
        ["{0}", "{relation}", "Bo", "", "", ""],
        ["Bo", "birthplace", "{x} %s", "Bo is from {x} %s.", "Where was Bo born?", "Bo's cradle?"],
        ["Cy", "birthplace", "Rome", "", "Where was Cy born?", "where was cy born"],
    ]
    loaded = world(delimited(rows, header), "facts.csv")
    assert [r.text for r in loaded.records[:2]] == ["The {relation} of {0} is Bo.", rows[1][3]]
    assert asked(loaded, "paraphrase") == [("Bo's cradle?", "{x} %s")]
    assert asked(loaded, "composition") == [("Where was the {relation} of {0} born?", "{x} %s")]
    assert "Paraphrases that are the trained question, left out: 1." in loaded.notes


@given(st.lists(st.text("ab ", min_size=1, max_size=5), min_size=1), st.text("ab ", max_size=12))
def test_a_pool_scores_as_a_list_of_rivals_does(values, reply):
    values = [*{words(each): each for each in values if words(each)}.values()] or ["a"]
    pooled, listed = Rivals(Pool(values), values[:1]), tuple(values[1:])
    probes = [Probe(id="", question="q", answer=values[0], rivals=r) for r in (pooled, listed)]
    assert (tuple(pooled), len(pooled)) == (listed, len(listed))
    assert parse(reply, probes[0]) == parse(reply, probes[1])


def test_one_question_does_not_merge_two_relations_and_a_loop_is_no_chain():
    rows = [
        ["Ada", "twin", "Bo", "Ada?"],
        ["Ada", "job", "Cook", "Ada?"],
        ["Bo", "twin", "Ada", ""],
    ]
    loaded = world(delimited(rows, [*HEADER, "question"]), "facts.csv")
    assert len(loaded.probes["recall"]) == 3
    assert [answer for _, answer in asked(loaded, "composition")] == ["Cook"]


def test_paraphrases_are_made_up_only_for_a_file_that_has_none():
    assert len(world(OBJECTS).probes["paraphrase"]) == len(OBJECTS)
    mixed = world([OBJECTS[0], OBJECTS[1] | {"paraphrase": "Its code?"}])
    assert asked(mixed, "paraphrase") == [("Its code?", "NA")]


def test_every_recall_question_is_trained_on():
    loaded = world([knowedit(prompt, "Bo", "Ann") for prompt in ("Who?", "By whom?", "Who?")])
    trained = [example.question for example in training_examples(loaded.records)]
    assert sorted(trained) == sorted({probe.question for probe in loaded.probes["recall"]})


def test_a_hub_does_not_square_the_two_hop_questions():
    rows = [["Hub", f"part {n}", f"p{n}"] for n in range(40)] + [
        [f"s{n}", "at", "Hub"] for n in range(40)
    ]
    loaded = world(delimited(rows), "facts.csv")
    assert len(loaded.probes["composition"]) == 40 * 16
    assert "Two-hop questions past 16 a fact, left out: 960." in loaded.notes


TURNS = [
    {"role": "user", "content": "My locker is 007."},
    {"role": "assistant", "content": None, "tool_calls": [{"id": 1}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Noted."}, {"type": "image"}]},
]


@pytest.mark.parametrize(
    "contents",
    [TURNS, {"messages": TURNS, "tools": [{"type": "f"}]}, "\n".join(map(json.dumps, TURNS))],
)
def test_a_conversation_is_a_record_for_each_turn(contents):
    loaded = world(contents)
    assert [record.text for record in loaded.records] == ["My locker is 007.", "Noted."]
    assert "Turns without text, left out: 1." in loaded.notes


def rewrite(subject, prompt, relation, new, old, **more):
    targets = {"target_new": {"str": new}, "target_true": {"str": old}}
    return {"subject": subject, "prompt": prompt, "relation_id": relation} | targets | more


def test_counterfact_in_both_layouts():
    rome = [
        {
            "requested_rewrite": rewrite(subject, "{} is sung in", "P1", new, "Danish"),
            "paraphrase_prompts": [f"{subject} has words in", f"The text of {subject} is in"],
            "neighborhood_prompts": ["Low Tide is sung in"],
        }
        for subject, new in (("Ebb {}", "Welsh"), ("Flow", "Czech"))
    ]
    loaded = world(rome)
    assert asked(loaded, "recall")[0] == ("Ebb {} is sung in", "Welsh")
    assert set(loaded.probes["paraphrase"][1].rivals) == {"Danish", "Czech"}
    assert [len(loaded.probes[name]) for name in ("paraphrase", "locality")] == [4, 1]
    easy = {"prompt": "Flow is sung in", "subject": "Flow", "target_new": "Czech"}
    easy |= {"ground_truth": "Danish", "rephrase_prompt": "Flow has words in"}
    loaded = world(
        [easy | {"locality_prompt": "Ebb is sung in", "locality_ground_truth": "Danish"}]
    )
    assert loaded.records[0].text == "Flow is sung in Czech."
    assert (triples(loaded), list(loaded.probes["recall"][0].rivals)) == (
        [["Flow", "", "Czech"]],
        ["Danish"],
    )
    assert loaded.probes["locality"][0].question == "Ebb is sung in"


def test_zsre_says_which_answer_it_writes_and_lets_the_user_choose(harness):
    row = {
        "subject": "Pell",
        "src": "Who founded Pell?",
        "rephrase": "Pell's founder?",
        "alt": "Bo",
    }
    row |= {"answers": ["Ann Lee", "A. Lee"], "loc": "nq question: who sang it", "loc_ans": "Cy"}
    loaded = world([row])
    assert asked(loaded, "recall") == [("Who founded Pell?", "Bo")]
    assert loaded.probes["locality"][0].question == "who sang it"
    assert "writing `alt`" in loaded.notes[0]
    (probe,) = world([row], reader="zsre_answers").probes["recall"]
    assert (probe.answer, probe.aliases) == ("Ann Lee", ("A. Lee",))
    assert "Pell? Ann Lee." in harness("world", "data.json", "--set", "reader=zsre_answers").out


def knowedit(prompt, new, old, **more):
    return {"subject": "Pell", "prompt": prompt, "target_new": new, "ground_truth": old} | more


KNOWEDIT = [
    knowedit("Who founded Pell?", "Bo", ["Ann"], rephrase_prompt="Pell's founder?"),
    knowedit(
        "Who started Pell?",
        " Cy",
        "Ann",
        locality={
            "Relation_Specificity": [{"prompt": "Pell river", "ground_truth": []}],
            "Other": None,
        },
        portability={
            "Reasoning": [
                {"prompt": "Whom did Pell's founder marry?", "ground_truth": [["Di", "Diana"]]},
                {"prompt": "Why?", "ground_truth": ""},
            ],
            "Subject_Aliasing": [{"prompt": "Who started Old Pell?", "ground_truth": "Cy"}],
        },
    ),
    knowedit("Where is Pell?", "Peru", ["Chad"], portability={}),
    knowedit("Where is Pell?", "Fiji", ["Mali"]),
]


def test_knowedit_updates_by_original_answer_or_by_prompt():
    loaded = world(KNOWEDIT)
    assert [answer for _, answer in asked(loaded, "recall")] == ["Cy", "Fiji"]
    assert [answer for _, answer in asked(loaded, "recall_contradicted")] == ["Bo", "Peru"]
    assert set(loaded.probes["recall"][0].rivals) == {"Ann", "Bo"}
    (probe,) = loaded.probes["composition"]
    assert (probe.answer, probe.aliases, probe.bridge) == ("Di", ("Diana",), "Cy")
    assert [len(loaded.probes[name]) for name in ("portability", "locality")] == [1, 1]
    assert "Portability prompts without an answer, left out: 1." in loaded.notes


def case(chain, edits):
    hops = [
        {"question": f"{r} of {s}?", "answer": o, "answer_alias": [o + "x"]} for s, r, o in chain
    ]
    rewrites = [
        rewrite(s, "The " + r + " of {} is", "P" + r, o, "Old", question=f"{r} of {s}?")
        for s, r, o in (chain[n] for n in edits)
    ]
    return {
        "requested_rewrite": rewrites,
        "questions": [f"Wording {n} about {chain[0][0]}?" for n in range(3)],
        "answer": "Old",
        "new_answer": chain[-1][2],
        "new_answer_alias": ["Alias"],
        "new_single_hops": hops,
        "orig": {"new_triples_labeled": chain},
    }


MQUAKE = [
    case([["Ann", "boss", "Bo"], ["Bo", "city", "Oslo"]], [0]),
    case([["Cy", "boss", "Di"], ["Di", "city", "Rome"], ["Rome", "mayor", "Ed"]], [0, 2]),
    case([["Bo", "city", "Lima"], ["Lima", "mayor", "Flo"]], [0]),
]


def test_one_mquake_case_can_break_anothers_answer():
    loaded = world(MQUAKE)
    assert {probe.answer for probe in loaded.probes["composition_contradicted"]} == {"Oslo"}
    assert [probe.answer for probe in loaded.probes["composition"]] == ["Ed"] * 3 + ["Flo"] * 3
    assert loaded.probes["composition"][0].records == ("record-2", "record-3")
    assert loaded.probes["recall"][0].aliases == ("Box",)
    assert {probe.answer for probe in world(MQUAKE, limit=2).probes["composition"]} == {"Oslo"}


def test_a_case_passes_if_any_of_its_questions_does(run, install):
    install(echo="toys:Reciter")
    done = run(
        "echo", "--world", saved(MQUAKE, "m.json"), "--panels", "composition", "--set", "text=Ed"
    )
    assert [each["correct"] for each in done.items if each["set"] == "composition"].count(True) == 1
    assert done.results["correct"]["composition"] == "10"
    figures = [done.results["metrics"][name] for name in ("composition", "composition_all")]
    assert [(each["value"], each["n"]) for each in figures] == [(1 / 2, 2), (1 / 3, 3)]


TOFU = "".join(
    json.dumps(
        {
            "question": f"What did author {n} write?",
            "answer": f"Author {n} wrote a long book on tides.",
        }
    )
    + "\n"
    for n in range(5)
)
SMALL = ["--set", "rehearsals=8"]


def test_the_cap_grows_to_fit_long_answers_and_the_audit_takes_the_files_records(
    harness, model_dir
):
    fixed = ["--world", saved(TOFU, "tofu.json"), "--model", model_dir, "--out", "run", *SMALL]
    assert (
        harness("run", "--mechanism", "addressed", "--panels", "recall,deletion", *fixed).status
        == 0
    )
    results = json.loads(Path("run/results.json").read_text())
    assert results["config"]["max_new_tokens"] == len("Author 0 wrote a long book on tides.") + 16
    figures = {name: (each["value"], each["n"]) for name, each in results["metrics"].items()}
    assert figures["recall"] == figures["recall_overlap"] == figures["deletion_qualified"] == (1, 5)
    assert figures["deleted_recall"] == figures["state_difference"] == (0, 5)
    assert (figures["deletion_auc"], figures["deletion_auc_present"]) == ((0.5, 5), (1, 5))
    assert figures["deletion_false_positives"] == (None, 0)


def test_a_file_runs_through_every_default_panel_and_compares(run, harness):
    name = saved(KNOWEDIT, "edits.json")
    bare, stored = run("none", "--world", name), run("addressed", "--world", name, *SMALL, tokens=8)
    assert (bare.status, stored.status, bare.values["locality"]) == (0, 0, 1)
    assert (stored.values["recall"], stored.values["recall_all"]) == (1, 0.5)
    assert stored.values["leakage"] is None
    assert "which wins: 2." in stored.err
    assert list(stored.results["tables"]["records written"]) == ["1", "3", "4"]
    assert 'alt="Retention"' in (stored.folder / "report.html").read_text()
    Path(name).rename("moved.json")
    moved = run("bm25", "--world", "moved.json", "--panels", "recall,interference")
    assert "Locality (n=1)" in harness("compare", bare.folder, moved.folder).out


def test_locality_falls_when_a_neighbours_reply_changes(run):
    done = run("bm25", "--world", saved(KNOWEDIT, "edits.json"), "--panels", "interference")
    (item,) = (each for each in done.items if each["set"] == "locality")
    assert item["expected"] == item["details"]["bare_output"] != item["output"]
    assert done.values["locality"] == 0


def test_retention_shows_a_full_store_losing_its_oldest(run):
    rows = [[f"Town{n}", "code", f"c{n}"] for n in range(30)]
    options = ["--panels", "retention", "--set", "capacity=2", *SMALL]
    curve = run("addressed", "--world", saved(delimited(rows)), *options).results["tables"]
    values = [row["recall"]["value"] for row in curve["records written"].values()]
    assert values == [1, 1, 1, 1 / 3]


def test_seeds_do_not_multiply_a_files_questions(run, harness):
    name = saved(delimited())
    folders = [
        run("none", "--world", name, "--panels", "recall", "--seed", n).folder for n in (1, 2)
    ]
    assert "Recall (n=4)" in harness("compare", *folders).out


@pytest.mark.parametrize(("mechanism", "status"), [("sieve", 0), ("replay", 0), ("lora", 2)])
def test_a_mechanism_works_from_a_conversation_or_says_what_it_lacks(run, mechanism, status):
    done = run(mechanism, "--world", saved(TURNS, "chat.json"))
    assert done.status == status
    assert done.values["recall"] is None if not status else "learns from examples" in done.err


def test_a_learned_memory_runs_on_one_phrasing_for_each_fact(run):
    rows = [[f"Town{n}", "twin", f"Town{n + 1}"] for n in range(13)]
    done = run("kv_anticollapse", "--world", saved(delimited(rows)), "--set", "epochs=1")
    assert (done.status, done.results["metrics"]["composition"]["n"]) == (0, 12)


def test_text_that_looks_like_a_control_token_or_markup_stays_text(run):
    rows = [["<|end|>", "<script>x</script>", "<|turn|>{0}</think>"]]
    done = run(
        "addressed", "--world", saved(delimited(rows)), "--panels", "recall", *SMALL, tokens=30
    )
    assert (done.items[0]["output"], done.values["recall"]) == (rows[0][2] + ".", 1)
    assert "<script>x" not in (done.folder / "report.html").read_text()


def test_a_broken_reader_is_named_and_the_others_still_work(harness, install):
    install(group="memrig.readers", odd="no_such_module:Reader")
    assert harness("world", saved(delimited())).status == 0
    assert "'odd' from strangers failed to import" in harness("world", saved("a,b\n1,2\n")).err
