"""Saved memories, and the cache of bare replies."""

import os

import pytest
import safetensors.torch
import torch

from memrig import Host, InputError, Memory
from memrig.conformance import tiny_host
from memrig.conformance.tiny import RECORDS
from memrig.engine.bare_replies import bare_replies
from memrig.engine.runner import Runner
from memrig.storage import memory_file
from memrig.storage.files import write_atomically

QUESTIONS = ["One?", "And two?"]


@pytest.fixture
def saved(host, tmp_path):
    with Memory(host, "oracle") as memory:
        memory.write(RECORDS)
        memory.save(tmp_path / "memory.safetensors")
    return tmp_path / "memory.safetensors"


def test_a_loaded_memory_knows_its_records_and_leaves_no_byte_of_a_forgotten_one(host, saved):
    assert b"Low Tide" in saved.read_bytes()
    with Memory.load(host, saved) as memory:
        memory.forget(["fact-4"])
        memory.save(saved)
    assert b"Low Tide" not in saved.read_bytes()


def test_another_base_is_refused(saved):
    with pytest.raises(InputError, match="chat template"):
        Memory.load(tiny_host(template=False), saved)
    with pytest.raises(InputError, match="another model"):
        Memory.load(tiny_host(seed=1), saved)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda contents: contents[:-5], "cannot read"),
        (lambda contents: b"", "cannot read"),
        (lambda contents: contents.replace(b"Low Tide", b"Low Time"), "damaged"),
        (lambda contents: contents.replace(b"oracle", b"oracla"), "damaged"),
        (lambda contents: contents.replace(b'"format":"2"', b'"format":"9"'), "format 9"),
        (lambda contents: safetensors.torch.save({"x": torch.ones(1)}), "not a memory"),
    ],
)
def test_a_damaged_file_is_refused(host, saved, damage, cause):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(InputError, match=cause):
        Memory.load(host, saved)


def test_a_view_does_not_bring_its_storage_along():
    whole = torch.arange(1000, dtype=torch.uint8)
    snapshot = memory_file.Snapshot({"view": whole[:4]})
    contents = memory_file.encode(memory_file.Manifest("toy", {}, 0, "", "", []), snapshot)
    assert bytes(range(4)) in contents
    assert bytes(range(8)) not in contents


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("disk full")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"disk full.*file"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_bare_replies_are_generated_once(host, monkeypatch):
    first = bare_replies(host, QUESTIONS, 4)
    monkeypatch.delattr(Runner, "generate")
    assert bare_replies(tiny_host(), QUESTIONS, 4) == first


def test_whatever_can_change_a_reply_changes_its_key(host, tmp_path):
    tokenizer, renamed = host.chat.tokenizer, tiny_host().chat.tokenizer
    renamed.add_tokens(["unused"])
    calls = [
        (host, QUESTIONS, 4),
        (host, QUESTIONS, 5),
        (host, QUESTIONS[::-1], 4),
        (tiny_host(seed=1), QUESTIONS, 4),
        (tiny_host(rms_norm_eps=0.1), QUESTIONS, 4),
        (tiny_host(template=False), QUESTIONS, 4),
        (tiny_host(tuned=False), QUESTIONS, 4),
        (Host(host.model, renamed), QUESTIONS, 4),
        (Host(host.model, tokenizer, batch_size=1), QUESTIONS, 4),
        (Host(tiny_host().model.bfloat16(), tokenizer), QUESTIONS, 4),
    ]
    for call in calls:
        bare_replies(*call)
    assert len(list((tmp_path / "cache" / "bare").iterdir())) == len(calls)


def test_a_damaged_or_unwritable_cache_only_costs_time(host, tmp_path, monkeypatch):
    expected = bare_replies(host, QUESTIONS, 4)
    (entry,) = (tmp_path / "cache" / "bare").iterdir()
    for damage in ("", entry.read_text()[:-9], entry.read_text().replace("true", "false")):
        entry.write_text(damage)
        assert bare_replies(host, QUESTIONS, 4) == expected
    monkeypatch.setenv("MEMRIG_CACHE", str(entry))
    assert bare_replies(host, QUESTIONS, 4) == expected
