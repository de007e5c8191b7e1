import pytest
import torch
from bm25s.stopwords import STOPWORDS_EN_PLUS

from memrig import Example, MechanismError, Memory, Record, hookimpl, words
from memrig.conformance.tiny import RECORDS
from memrig.training import anchors
from memrig.training.generic_prompts import GENERIC_PROMPTS
from memrig_harness.worlds.controls import control_sets
from toys import Learned


def test_the_generic_prompts_share_no_topic_word_with_the_controls():
    controls = [probe for probes in control_sets().values() for probe in probes]
    theirs = {w for p in controls for w in words(" ".join((p.question, p.answer, *p.aliases)))}
    ours = {word for prompt in GENERIC_PROMPTS for word in words(prompt)}
    assert ours & theirs - set(STOPWORDS_EN_PLUS) == set()


def test_the_divergence_is_the_whole_kl_when_every_token_is_kept(host, monkeypatch):
    monkeypatch.setattr(anchors, "TOP_TOKENS", host.config.vocab_size)
    held, chosen = anchors.Anchors.of(host), [7, 3]
    with Memory(host, Learned) as memory:
        rows = list(held.rows(memory.runner, chosen, 0).values())
        now, bare = (torch.cat(runner.score(rows)) for runner in (memory.runner, host.bare()))
    whole = (bare.softmax(-1) * (bare.log_softmax(-1) - now.log_softmax(-1))).sum(-1).mean()
    assert held.divergence(chosen, now).item() == pytest.approx(whole.item(), rel=0.01)
    assert held.divergence(chosen, bare).item() == pytest.approx(0, abs=1e-2)


def test_an_anchored_memory_moves_unseen_replies_less(host):
    unseen = [Example(p.question, "It is so.") for p in control_sets()["control"]]
    bare = torch.cat(host.bare().logits(unseen)).log_softmax(-1)

    def drift(**settings):
        epochs = []
        with Memory(host, "goal4", {"parameters": 4000, "epochs": 30, **settings}) as memory:
            memory.write(RECORDS, on_epoch=epochs.append)
            now = torch.cat(memory.runner.logits(unseen)).log_softmax(-1)
        assert epochs[-1].loss < epochs[1].loss
        assert (epochs[-1].anchor_kl is None) == (not settings)
        return (bare.exp() * (bare - now)).sum(-1).mean()

    assert drift(anchor=4) < 0.7 * drift()


def test_a_mechanism_gets_only_the_parts_that_it_declares(host):
    class Reader(Learned):
        given = ("text",)

        @hookimpl
        def write(self, records):
            self.seen = records

    with Memory(host, Reader) as memory:
        memory.write(RECORDS[:1])
        assert memory.plugin.seen == (Record("fact-0", RECORDS[0].text, key=RECORDS[0].key),)
        assert memory.written == RECORDS[:1]
    Reader.given = "text"
    with pytest.raises(MechanismError, match="given"):
        Memory(host, Reader)
