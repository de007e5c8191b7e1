"""However rows are batched, cut short or reused, each gets the reply that it would alone."""

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memrig import Memory
from memrig.conformance import RECORDS
from memrig.engine import batching, decoding
from memrig.engine.stream import Request
from toys import Counting

QUESTIONS = [f"{n} " + "word " * (n % 5) for n in range(48)]


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=12), max_size=20),
    st.integers(1, 6),
    st.integers(1, 60),
    st.booleans(),
)
def test_batches_hold_each_row_once_and_keep_to_their_limits(prompts, size, tokens, shared):
    rows = [Request(index, "", tuple(prompt)) for index, prompt in enumerate(prompts)]
    batches = list(batching.batches(rows, size=size, tokens=tokens, room=2, shared=shared))
    assert sorted(row.index for batch in batches for row in batch) == list(range(len(rows)))
    for batch in (batch for batch in batches if len(batch) > 1):
        width = max(len(row.tokens) for row in batch)
        common = sum(
            len({row.tokens[: n + 1] for row in batch}) == 1 for n in range(width) if shared
        )
        assert len(batch) <= size
        assert len(batch) * (width - common + 2) <= tokens


def test_a_batchs_last_rows_start_again_with_the_same_reply_and_trace(host, monkeypatch):
    host.chat.stops |= frozenset(range(0, 256, 5))
    runner, finished, generate = Memory(host, Counting).runner, [], decoding.generate
    together = runner.generate(QUESTIONS, 30, trace=True)

    def counted(path, stream, *others):
        finished.append(len(stream.rows))
        return generate(path, stream, *others)

    monkeypatch.setattr(decoding, "generate", counted)
    apart = attrs.evolve(runner, batch_size=16).generate(QUESTIONS, 30, trace=True)
    assert sum(finished) > len(QUESTIONS)
    for one, other in zip(together, apart, strict=True):
        assert one.tokens == other.tokens
        assert [a.step for a in one.accesses] == [a.step for a in other.accesses]


def test_a_reply_stops_only_once_it_cannot_be_the_given_text(host):
    whole = host.bare().generate(QUESTIONS[:8], 24)
    texts = [reply.text if n % 2 else "Something else" for n, reply in enumerate(whole)]
    cut = host.bare().generate(QUESTIONS[:8], 24, unless=texts)
    assert [reply.text for reply in cut[1::2]] == texts[1::2]
    for short, full in zip(cut[::2], whole[::2], strict=True):
        assert short.tokens == full.tokens[: len(short.tokens)] != full.tokens


@pytest.mark.parametrize(("mechanism", "reused"), [("bm25", True), ("sieve", False)])
def test_earlier_replies_are_reused_only_by_a_memory_in_the_prompt_alone(host, mechanism, reused):
    memory, question = Memory(host, mechanism), RECORDS[1].examples[0].question
    memory.write(RECORDS)
    (reply,) = memory.generate([question], max_new_tokens=3)
    marked = {reply.prompt: attrs.evolve(reply, tokens=(1, 2, 3))}
    (again,) = memory.runner.generate([question], 3, earlier=marked)
    assert again.tokens == ((1, 2, 3) if reused else reply.tokens)
