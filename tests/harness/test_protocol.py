"""GOAL_6's protocol: the failure classes, the verdict, and the files."""

import json
from pathlib import Path

import attrs
import numpy as np
import pytest
import torch

from memrig import (
    Access,
    Address,
    Example,
    Memory,
    Reading,
    Reply,
    Status,
    hookimpl,
    load_host,
    setting,
)
from memrig.conformance import tiny_host
from memrig.panels import Finding, Metric
from memrig_harness.goal6.baseline import BASELINES
from memrig_harness.goal6.questions import answers
from memrig_harness.goal6.verdict import judge
from memrig_harness.measure import lengths
from memrig_harness.measure.bench import BareReplies, RunBench
from memrig_harness.measure.codes import Code
from memrig_harness.measure.matching import AddressMatcher
from memrig_harness.measure.two_hop import CLASSES, trace_chain
from memrig_harness.panels.attribution import Attribution
from memrig_harness.panels.gate_sweep import GateSweep
from memrig_harness.panels.reasoning import Reasoning, ReasoningSettings
from memrig_harness.run.config import plan
from memrig_harness.store.folder import DELIVERABLES
from memrig_harness.store.results import read_results
from memrig_harness.worlds import load_world
from toys import Parrot

THINKING = (
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)


@attrs.frozen
class Script:
    fails: str = setting("success", "The class that every two-hop reply should get")


class Scripted(Parrot):
    """Says "A then B", reading one record for each, except at the link that is to fail."""

    Settings = Script

    def lines(self, question):
        """The reply, the step at which hop 2 begins, and the record of each hop."""
        first = next(each for each in self.records if each.triple.subject in question)
        second = next((r for r in self.records if r.triple.subject == first.triple.object), first)
        one, two, other = (
            first.triple.object,
            second.triple.object,
            self.records[-1 - (first in self.records[-2:]) * 2],
        )
        rival = next(r.triple.object for r in self.records[1::2] if r.triple.object != two)
        reply, *read = {
            "no hop-1 retrieval": ("Hm then hm", other, other),
            "no second query": (f"{one} then hm", first, first),
            "wrong second address": (f"{one} then hm", first, other),
            "wrong second value": (f"{one} then hm", first, second),
            "lost in integration": (f"{one} then hm", first, second),
            "wrong final answer": (f"{one} then {two}. No, {rival}", first, second),
            "success": (f"{one} then {two}", first, second),
        }[self.settings.fails]
        return reply, reply.index(" "), read

    @hookimpl
    def address(self, query):
        keys = []
        for row, real, steps in zip(query.tokens, query.token_mask, query.step, strict=True):
            prompt = row[real][: -int(steps[-1]) or None].tolist()
            reply, turn, read = self.lines(self.chat.question(prompt)[0])
            keys.append([Key(read[step >= turn].id, reply) for step in steps.tolist()])
        return Address(keys=keys)

    @hookimpl
    def locate(self, query, ids):
        return Address(keys=[[Key(own[0], "")] * query.mask.shape[1] for own in ids])

    @hookimpl
    def read(self, address, query):
        replies = Address(keys=[[key.reply for key in row] for row in address.keys])
        records = [[(key.record,) for key in row] for row in address.keys]
        return Reading(super().read(replies, query).value, status=Status.HIT, records=records)

    @hookimpl
    def blame(self):
        return "wrong value" if self.settings.fails == "wrong second value" else None


@attrs.frozen
class Key:
    record: str
    reply: str = attrs.field(eq=False)


def bench_with(host, mechanism, settings=None, limit=16):
    world = load_world("default", 1, limit)
    world = attrs.evolve(world, probes={n: p for n, p in world.probes.items() if "bank" not in n})
    memory = Memory(host, mechanism, settings)
    memory.write(world.records)
    return RunBench(world, memory, 1, 12, BareReplies(host, 1))


def reasoned(bench, tokens=40):
    panel = Reasoning()
    panel.settings = ReasoningSettings(tokens)
    return panel.measure(bench)


@pytest.mark.parametrize("name", CLASSES)
def test_a_memory_that_fails_in_one_way_gets_that_class(host, name):
    found = reasoned(bench_with(host, Scripted, {"fails": name}))
    assert [item.details["class"] for item in found.items] == [name] * 8
    assert found.tables["failure class"][name]["share"].value == 1
    assert found.findings["second_lookup"].passed == (CLASSES.index(name) > 2)
    assert found.metrics["reasoning_hop1"].value == (name != CLASSES[0])
    assert found.metrics["reasoning_hop2"].value == (name in CLASSES[-2:])
    assert found.metrics["reasoning_composition"].value == (name == CLASSES[-1])
    for item in found.items:
        counted = [item.details["chain"][f"accesses_{when}"] for when in ("before", "after")]
        assert counted[0] == (item.output.index(" ") if name != CLASSES[0] else sum(counted))
        assert sum(counted) == len(item.output) + 1


def test_facts_that_were_all_given_at_once_are_lost_in_integration(host):
    found = reasoned(bench_with(host, "context", limit=4), tokens=2)
    assert {item.details["class"] for item in found.items} == {"lost in integration"}
    assert found.metrics["second_lookup"].value == 0


@pytest.mark.parametrize(
    ("text", "slots", "expected", "looked_up"),
    [
        ("{one} .", {}, "no second query", False),  # it moves, but to a slot that is no fact's
        ("{one} .", {0: 2}, "wrong second address", False),
        ("{one} .", {0: 1}, "lost in integration", True),
        ("{one} {two}", {1: 1}, "wrong final answer", True),
        ("{one} {two}", {2: 1}, "no second query", False),  # only once the answer has begun
    ],
)
def test_a_chain_is_followed_through_slots(host, text, slots, expected, looked_up):
    bench = bench_with(host, Slotted, limit=4)
    probe = bench.world.probes["composition"][0]
    text = text.format(one=probe.bridge, two=probe.answer)
    tokens, turn = (*host.chat.literal(text), host.chat.end), len(probe.bridge)
    read = [0 if step < turn else slots.get(step - turn, 9) for step in range(len(tokens))]
    accesses = [
        Access("logits", step, 0, np.array([slot]), np.ones(1), None, Status.HIT, ())
        for step, slot in enumerate(read)
    ]
    reply = Reply(text, tokens, False, 1.0, accesses=accesses)
    chain = trace_chain(
        AddressMatcher(bench, [probe]), host.chat, probe, reply, right=False, decoy=None
    )
    assert (chain.outcome, chain.looked_up) == (expected, looked_up)


def test_a_step_by_step_reply_that_was_cut_off_has_no_final_answer(host):
    bench = bench_with(host, Scripted, limit=4)
    item = reasoned(bench, len(reasoned(bench).items[0].output)).items[0]
    assert (item.truncated, item.details["class"]) == (True, "wrong final answer")


def thinker(template=THINKING):
    tiny = tiny_host("qwen3")
    tiny.chat.tokenizer.chat_template = template
    return type(tiny)(tiny.model, tiny.chat.tokenizer)


def test_a_thinking_model_is_asked_in_that_mode_and_any_other_step_by_step(host):
    for own, mode in ((thinker(), "thinking"), (host, "step by step")):
        bench = bench_with(own, Scripted, limit=4)
        found = reasoned(bench)
        asked = found.items[0].details["input"]
        assert (found.details["mode"], "step by step" in asked) == (mode, mode != "thinking")
        assert (asked.endswith("assistant\n"), found.items[0].correct) == (True, True)
    chat = thinker().chat
    assert chat.question(chat.thinking.prompt("Why?"))[0] == "Why?"


def test_an_answer_inside_a_trace_that_the_template_opened_is_no_answer():
    opened = THINKING.replace("{% endif %}{% endif %}", "{% else %}<think>\n{% endif %}{% endif %}")
    found = reasoned(bench_with(thinker(opened), Scripted, limit=4))
    assert [found.metrics[f"reasoning_{n}"].value for n in ("hop2", "composition")] == [1, 0]


class Slotted(Parrot):
    """A slot for each record, and a reply that goes wrong at one stage."""

    Settings = Script

    def reply_to(self, prompt):
        return next((n for n, r in enumerate(self.records) if r.triple.subject in prompt), 0)

    @hookimpl
    def address(self, query):
        slots = torch.tensor(super().address(query).keys) * (self.settings.fails != "address")
        return Address(weights=torch.nn.functional.one_hot(slots, len(self.records)).float())

    @hookimpl
    def read(self, address, query):
        shift = 2 * (self.settings.fails == "read")
        slots = (address.weights.argmax(-1) + shift) % len(self.records)
        values = [[self.records[slot].triple.object for slot in row] for row in slots.tolist()]
        boost = super().read(Address(keys=values), query).value
        if self.settings.fails == "emission":
            boost[..., self.chat.end] = 200
        return Reading(boost)


@pytest.mark.parametrize("cause", ["address", "read", "emission"])
def test_a_slot_memorys_misses_are_put_down_to_their_stage(host, cause):
    bench = bench_with(host, Slotted, {"fails": cause}, limit=4)
    assert set(Attribution().measure(bench).details["causes"]["recall"]) == {cause}


def test_the_gate_is_swept_only_where_something_is_recalled(host):
    class Faint(Parrot):
        @hookimpl
        def read(self, address, query):
            """Enough to win only at over 0.4 of its strength."""
            lead = query.scores.amax(-1, keepdim=True) - query.scores
            return Reading(super().read(address, query).value / 100 * (2.5 * lead + 1e-3))

    bench = bench_with(host, Faint, limit=2)
    table = GateSweep().measure(bench).tables["gate"]
    assert {gate: row["recall"].value for gate, row in table.items()} == {
        **{"0": 0, "0.25": 0, "0.5": 1, "1": 1}
    }
    assert bench.memory.gate == 1
    assert not GateSweep().measure(bench_with(host, "none", limit=2)).tables


def test_stability_counts_aborts_runaways_and_loops():
    said = [((1, 2, 3, 0), False), ((1, 2, 3, 4, 0), False), ((5, 6) * 4, True), ((7,), True)]
    found = lengths.figures([Reply("", tokens, cut, 1.0) for tokens, cut in said], 0)
    assert {name: each.value for name, each in found.items()} == pytest.approx(
        {"tokens": 4, "median": 3.5, "least": 1, "most": 8}
        | {"truncated": 0.5, "aborts": 0.25, "no_trace": 0.5, "loopiness": 0.6 / 4}
    )


GOOD = {"recall": 0.9, "interference_bank": 0.1, "reasoning_hop1": 0.9}
PASSED = {name: Finding("", True) for name in ("addressing", "reasoning", "second_lookup")}
NO, COLLAPSED = Finding("collapsed, says its text", False), Finding("1 slot", False, Code.COLLAPSED)


@pytest.mark.parametrize(
    ("values", "findings", "letter", "text"),
    [
        ({}, {}, "A", "second lookup is shown"),
        ({}, {"second_lookup": NO}, "B", "not shown"),
        ({"recall": 0.2}, {}, "C", "misses 0.90"),
        ({"interference_bank": 0.11}, {}, "D", "over 0.10"),
        ({"recall": 0.0}, {"addressing": COLLAPSED}, "E", "not interpreted"),
        ({}, {"addressing": COLLAPSED}, None, "A to E, fits. Addressing fails"),
        ({"recall": 0.0}, {"addressing": NO}, None, "Addressing fails"),
        ({"recall": 0.89}, {}, None, "None of"),
        ({}, {"reasoning": NO}, None, "no better than chance"),
        ({"reasoning_hop1": 0.1}, {"second_lookup": NO}, None, "None of"),
        ({"reasoning_hop1": None}, {}, None, "no verdict without figures from: reasoning"),
    ],
)
def test_outcomes_follow_the_rules(values, findings, letter, text):
    metrics = {name: Metric(value, 48) for name, value in (GOOD | values).items()}
    within, outside = (judge(metrics, PASSED | findings, within_rules=rule) for rule in (1, 0))
    assert (within.letter, outside.letter, text in within.text) == (letter, None, True)


@pytest.mark.parametrize("letter", "ABCD")
def test_a_verdict_that_addressing_works_says_so_if_held_out_phrasings_fail(letter):
    values = GOOD | {"C": {"recall": 0.2}, "D": {"interference_bank": 0.5}}.get(letter, {})
    findings = PASSED | ({"second_lookup": NO} if letter == "B" else {})

    def warns(paraphrase, held_out):
        metrics = {name: Metric(v, 48) for name, v in (values | {"paraphrase": paraphrase}).items()}
        addresses = {"addressing_held_out": Finding("", held_out)}
        verdict = judge(metrics, findings | addresses, within_rules=True)
        assert (verdict.letter, "addressing works" in verdict.text) == (letter, True)
        return "held-out phrasings fail" in verdict.text

    assert [warns(0.9, True), warns(0.9, False), warns(0.1, True)] == [False, True, letter != "C"]


def test_a_memory_without_learned_addresses_is_outside_the_rules():
    metrics, findings = {n: Metric(v, 48) for n, v in GOOD.items()}, dict(PASSED)
    del findings["addressing"]
    verdict = judge(metrics, findings, within_rules=True)
    assert (verdict.letter, verdict.within_rules) == (None, False)


def test_the_preset_pins_the_set_up_and_another_model_drops_its_revision():
    (job,) = plan(["kv_anticollapse"], "goal6", ["epochs=30"], {"seed": 1337})
    assert (job.config.model, len(job.config.revision), job.overrides) == (
        "Qwen/Qwen3-0.6B",
        40,
        (),
    )
    assert job.panel_settings["reasoning"].reasoning_tokens == 1024
    (job,) = plan(["kv_anticollapse"], "goal6", ["slots=9"], {"model": "other"})
    assert (job.config.revision, job.overrides) == (None, ("model", "revision", "slots"))


def test_goal6_writes_every_file_on_a_thinking_model(harness, monkeypatch):
    host = thinker()
    host.model.save_pretrained("model")
    host.chat.tokenizer.save_pretrained("model")
    command = ["run", "--mechanism", "kv_anticollapse", "--config", "goal6", "--model", "model"]
    brief = ["layer=1", "epochs=4", "max_new_tokens=3", "reasoning_tokens=5", "limit=4", "slots=1"]
    command += [part for each in brief for part in ("--set", each)]
    done, folder = harness(*command), Path("results/experiment_006")
    assert (done.status, "Off-protocol (model, revision, limit" in done.out) == (0, True), done.err
    assert {path.name for path in folder.iterdir()} == {
        "records.jsonl",
        *(name for name in DELIVERABLES if name != "gate_sweep.json"),  # it recalls nothing
        *("results.json", "items.jsonl", "report.html", "memory.safetensors"),
        *("memory-epoch-2.safetensors", "memory-epoch-4.safetensors"),
    }
    data = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert data["trace_analysis"]["mode"] == "thinking"
    assert set(data["composition_failure_taxonomy"]["items"].values()) == {CLASSES[0]}
    probe = data["memory_slot_analysis"]["probes"][0]
    assert (probe["slots"], probe["weights"], probe["entropy"]) == ([0], [1], 0)
    assert (probe["query_norm"] > 0, probe["margin"]) == (True, 0)
    assert data["memory_access_analysis"]["sets"]["recall"]["top_slot_share"] == 1
    said = answers(read_results(folder / "results.json"))
    assert (len(said), said[0][1][:3], said[16][1][:4]) == (22, "No.", "Yes.")
    assert [n for n, (_, text) in enumerate(said, 1) if "Not interp" in text] == [*range(6, 17), 20]
    assert [said[n][1][:3] for n in (3, 4)] == ["No."] * 2
    assert "no reading" in said[21][1]  # part of the world is outside the rules
    assert said[20][1] == "Addressing."
    assert said[6][1].startswith("Not interpreted")
    assert said[21][0] in (folder / "experiment_006_report.md").read_text(encoding="utf-8")
    eager = load_host("model", attention="eager")
    states = [
        Memory.load(eager, folder / f"memory{name}.safetensors").state().tensors["readout"]
        for name in ("-epoch-2", "-epoch-4", "")
    ]
    assert [torch.equal(each, states[-1]) for each in states] == [False, True, True]

    assert len(list(BASELINES.folder.iterdir())) == 1
    monkeypatch.setattr(
        type(BASELINES), "read", lambda self, key: b"9 of 12" if self is BASELINES else None
    )
    assert "its recorded baseline is 9 of 12" in harness(*command, "--overwrite").err
    plain = ["--model", "model", "--limit", 1, "--panels", "recall", "--out", folder, "--overwrite"]
    assert harness("run", "--mechanism", "none", *plain).status == 0
    assert len(list(folder.iterdir())) == 5  # nothing of the earlier run stays beside it


def test_eager_attention_uses_no_fused_kernel_on_the_tuned_path(model_dir):
    def kernels(attention):
        runner = load_host(str(model_dir), attention=attention).bare()
        with torch.profiler.profile() as seen:
            runner.logits([Example("Hello?", "Yes.")])
        return runner.path.name, any("flash" in event.name for event in seen.events())

    assert [kernels("eager"), kernels(None)] == [("tuned", False), ("tuned", True)]
