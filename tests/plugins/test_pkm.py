import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from memrig import Example, InputError, Memory, training_examples
from memrig.conformance import as_pytest
from memrig.conformance.tiny import RECORDS
from memrig_harness.run.config import plan
from memrig_pkm.codebooks import GOLDEN, e8_roots, icosians
from memrig_pkm.lookup import best_integer_rows, best_rows, mixed

SMALL = {"sub_keys": 16, "top_k": 4}
test_pkm_conforms = as_pytest("pkm", SMALL)
test_its_export_conforms = as_pytest(
    "pkm", {"codebook": "icosian", "top_k": 4, "mix": "rank", "integer": True, "replace": True}
)


@given(st.integers(0, 2**32), st.integers(1, 24), st.data())
def test_the_best_rows_are_those_of_the_whole_table(seed, size, data):
    k, generator = data.draw(st.integers(1, size)), torch.Generator().manual_seed(seed)
    first, second = torch.randn(2, 3, size, generator=generator, dtype=torch.float64)
    expected = (first[:, :, None] + second[:, None]).flatten(1).topk(k)
    scores, rows = best_rows(first, second, k)
    assert torch.equal(rows, expected.indices)
    assert torch.equal(scores, expected.values)
    first, second = (first * 2).long(), (second * 2).long()  # full of ties
    order = (first[:, :, None] + second[:, None]).flatten(1).argsort(descending=True, stable=True)
    assert torch.equal(best_integer_rows(first, second, k), order[:, :k])


@pytest.mark.parametrize(
    ("codebook", "shape", "products"),
    [
        (e8_roots, (240, 8), {0, 0.5}),
        (icosians, (120, 4), {0, 0.5, GOLDEN / 2, 1 / (2 * GOLDEN)}),
    ],
)
def test_a_codebook_has_its_inner_products(codebook, shape, products):
    vectors = codebook().double()
    gram = vectors @ vectors.T
    assert vectors.shape == shape
    torch.testing.assert_close(gram.diagonal().float(), torch.ones(len(gram)))
    others = gram[~torch.eye(len(gram), dtype=torch.bool)].tolist()
    expected = {round(sign * each, 4) for each in products for sign in (1, -1)} | {-1}
    assert {round(each, 4) for each in others} == expected


@pytest.mark.parametrize(
    ("mix", "weights"), [("rank", [6 / 11, 3 / 11, 2 / 11]), ("hard", [1, 0, 0])]
)
def test_a_fixed_mix_keeps_its_weights_and_passes_a_gradient(mix, weights):
    scores = torch.tensor([2.0, 1.0, 0.5], requires_grad=True)
    assert mixed(scores, mix).tolist() == pytest.approx(weights)
    assert torch.autograd.grad(mixed(scores, mix)[0], scores)[0].abs().min() > 0


@pytest.mark.parametrize(
    ("preset", "rows", "width", "k"), [("lean", 4096, 64, 16), ("fat", 65536, 128, 32)]
)
def test_the_presets_have_their_sizes(host, preset, rows, width, k):
    (job,) = plan(["pkm"], preset, [], {})
    memory, size = Memory(host, "pkm", job.settings), host.hidden_size
    addressing = 4 * width * (size + rows**0.5)
    assert sum(each.numel() for each in memory.parameters()) == addressing + rows * size
    assert memory.footprint().touched == addressing + 4 * k * size


def test_a_write_changes_only_the_rows_that_it_read(host):
    memory = Memory(host, "pkm", {"top_k": 2, "heads": 1, "epochs": 1, "batch_size": 64})
    runner, tracer = memory.runner.tracing(True)
    runner.logits(training_examples(RECORDS))
    read = {int(slot) for row in tracer.accesses.values() for each in row for slot in each.slots}
    memory.write(RECORDS)
    changed = set(memory.state().tensors["table"].any(1).nonzero()[:, 0].tolist())
    assert changed
    assert changed <= read


@pytest.mark.parametrize("mix", ["rank", "hard"])
def test_the_export_follows_the_floats_and_every_later_write(host, mix):
    floats = Memory(host, "pkm", SMALL | {"mix": mix, "epochs": 2})
    exported = Memory(host, "pkm", SMALL | {"mix": mix, "epochs": 2, "integer": True})
    asked = [Example("Name the river of Orvane.", "It is Brannock.")]
    for records in (RECORDS[:2], RECORDS[2:]):
        floats.write(records)
        exported.write(records)
        (bare,), (ours,), (rounded,) = (
            runner.logits(asked) for runner in (host.bare(), floats.runner, exported.runner)
        )
        assert 0 < (rounded - ours).abs().median() < 0.1 * (bare - ours).abs().median()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"integer": True}, "needs mix=rank or mix=hard"),
        ({"codebook": "e8", "sub_keys": 64}, "the e8 codebook has sub_keys=240"),
        ({"sub_keys": 8}, "top_k is 16, but there are 8"),
        ({"query_size": 7}, "must be even"),
    ],
)
def test_sizes_that_cannot_work_are_refused(host, settings, cause):
    with pytest.raises(InputError, match=cause):
        Memory(host, "pkm", settings)
