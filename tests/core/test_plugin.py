"""What the base classes supply."""

from typing import NamedTuple

import pytest
import torch
from torch import nn

import memrig
from memrig import (
    Address,
    Example,
    InputError,
    LogitsSite,
    MechanismError,
    Memory,
    ModulePlugin,
    Plugin,
    PromptSite,
    Reading,
    Record,
    RecordPlugin,
    ResidualSite,
    hookimpl,
    training_examples,
)
from memrig.conformance import CHECKS, NotApplicableError, check
from memrig.conformance.tiny import RECORDS


class Nothing(Plugin):
    @hookimpl
    def attach(self):
        return []

    @hookimpl
    def write(self):
        pass

    @hookimpl
    def address(self):
        return Address()

    @hookimpl
    def read(self):
        return Reading()


class Bias(ModulePlugin):
    @hookimpl
    def attach(self, host):
        self.module = nn.ParameterDict({"bias": torch.zeros(host.hidden_size)})
        return [ResidualSite(1)]

    @hookimpl
    def write(self, records, trainer):
        trainer.fit(self.parameters(), training_examples(records), epochs=1, learning_rate=0.1)

    @hookimpl
    def address(self):
        return Address()

    @hookimpl
    def read(self, query):
        return Reading(self.module["bias"].expand_as(query.hidden))


class Recital(RecordPlugin):
    @hookimpl
    def attach(self):
        return [PromptSite()]

    @hookimpl
    def address(self):
        return Address()

    @hookimpl
    def read(self, query):
        return Reading([self.recited()] * len(query.mask))

    def recited(self):
        return " ".join(record.text for record in self.records.values())


class Line(NamedTuple):
    id: str
    text: str


class Indexed(Recital):
    def entries(self, records):
        for record in records:
            if not record.text:
                raise InputError("no text")
            yield Line(record.id, record.text)

    def load_entry(self, data):
        return Line(*data)

    def clear(self):
        self.lines = []

    def add(self, entries):
        self.lines += [entry.text for entry in entries]

    def recited(self):
        return " ".join(self.lines)


class WithModule:
    @hookimpl
    def attach(self):
        self.module = nn.ParameterDict({"unused": torch.ones(2)})
        return [PromptSite()]


class RecordsFirst(WithModule, Indexed, ModulePlugin):
    pass


class ModuleFirst(WithModule, ModulePlugin, Indexed):
    pass


def passed(mechanism):
    names = set()
    for name in CHECKS:
        try:
            check(name, mechanism)
            names.add(name)
        except NotApplicableError:
            pass
    return names


@pytest.mark.parametrize(
    ("mechanism", "abilities"),
    [
        (Nothing, set()),
        (Bias, {"save_load"}),
        (Recital, {"save_load", "forget", "amend"}),
        (Indexed, {"save_load", "forget", "amend"}),
    ],
)
def test_a_base_class_supplies_abilities_that_pass_their_checks(mechanism, abilities):
    names = passed(mechanism)
    assert ("detach" in names, names & {"save_load", "forget", "amend"}) == (True, abilities)


def test_whole_records_come_back_from_a_file(host):
    records = [*RECORDS, Record("note", "No triple.")]
    with Memory(host, Recital) as memory:
        memory.write(records)
        memory.save("memory")
    with Memory.load(host, "memory", Recital) as loaded:
        assert list(loaded.plugin.records.values()) == records


@pytest.mark.parametrize("mechanism", [RecordsFirst, ModuleFirst])
def test_both_bases_save_both_halves_in_either_order(host, mechanism):
    with Memory(host, mechanism) as memory:
        memory.write(RECORDS[:2])
        memory.parameters()[0].detach().fill_(7)
        with memory.copy() as copy:
            assert copy.parameters()[0].tolist() == [7, 7]
            assert copy.plugin.lines == [record.text for record in RECORDS[:2]]


def test_a_refused_record_leaves_none_of_its_write_behind(host):
    with Memory(host, Indexed) as memory:
        with pytest.raises(InputError, match="no text"):
            memory.write([RECORDS[0], Record("empty", "")])
        assert (memory.plugin.records, memory.plugin.lines, memory.records) == ({}, [], ())


def test_amending_cannot_give_a_second_value_to_a_mechanism_without_lists(host):
    with Memory(host, Recital) as memory:
        memory.write(RECORDS[:2])
        with pytest.raises(InputError, match="cannot keep another value"):
            memory.amend(Record(RECORDS[1].id, "More.", key=RECORDS[0].key, adds=True))


def test_a_module_plugin_without_a_module_is_told_so(host):
    class Forgetful(Bias):
        @hookimpl
        def attach(self):
            return []

    with pytest.raises(MechanismError, match=r"must set self\.module"):
        Memory(host, Forgetful)


def test_a_shared_part_trains_with_no_memory_behind_it(host):
    example, bias = Example("Well?", "zzz"), nn.Parameter(torch.zeros(host.config.vocab_size))
    shared = memrig.Shared(host, Nothing)

    def read(query):
        return bias.expand_as(query.scores)

    shared.trainer([LogitsSite()], read).fit([bias], [example], epochs=8, learning_rate=2)
    assert shared.runner([LogitsSite()], read).generate(["Well?"], 2)[0].text == "zz"
    assert host.bare().generate(["Well?"], 2)[0].text != "zz"


@pytest.mark.parametrize("sparse", [False, True])
def test_a_trace_marks_the_tokens_that_a_reading_forced(host, sparse):
    (bare,) = host.bare().generate(["Well?"], 1)

    class Forces(Nothing):
        @hookimpl
        def attach(self):
            return [LogitsSite()]

        @hookimpl
        def read(self, query):
            boost = torch.zeros_like(query.scores)
            boost[0, :, bare.tokens[0]], boost[1, :, bare.tokens[0] + 1] = 100, 100
            return Reading(boost.to_sparse() if sparse else boost)

    with Memory(host, Forces) as memory:
        replies = memory.generate(["Well?"] * 2, max_new_tokens=1, trace=True)
    assert [reply.accesses[0].forced for reply in replies] == [False, True]


def test_a_miss_that_read_no_record_is_not_traced_as_a_hit(host):
    class Half(Recital):
        @hookimpl
        def address(self):
            return Address(keys=[["a"], [None]])

        @hookimpl
        def read(self):
            return Reading(["A. ", None], records=[[("a",)], [()]])

    with Memory(host, Half) as memory:
        replies = memory.generate(["A?", "B?"], max_new_tokens=1, trace=True)
    assert [reply.accesses[0].status for reply in replies] == ["hit", "none"]


@pytest.mark.parametrize("name", ["bm25", "sieve"])
def test_a_loaded_memory_is_indexed_once_and_only_when_asked(host, monkeypatch, name):
    written, question = Memory(host, name), RECORDS[3].examples[0].question
    added, add = [], type(written.plugin).add
    monkeypatch.setattr(type(written.plugin), "add", lambda *both: added.append(add(*both)))
    written.write(RECORDS[:4])
    assert len(added) == 1  # or the time to write would leave out the index
    written.save("facts.safetensors")
    loaded = Memory.load(host, "facts.safetensors")
    loaded.write(RECORDS[4:])
    loaded.forget([RECORDS[3].id])
    assert loaded.certificate()["passed"]
    assert len(added) == 1
    replies = [loaded.generate([question], max_new_tokens=1)[0] for _ in range(2)]
    assert len(added) == 2
    assert all(RECORDS[0].text in reply.prompt for reply in replies)
