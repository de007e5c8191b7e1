import importlib
import sys
import threading
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from memrig import Host, InputError
from memrig.conformance import tiny_host
from memrig.conformance.tiny import RECURRENT
from memrig_replay import families
from memrig_replay.active import Active
from memrig_replay.certificate import certify
from memrig_replay.history import History
from memrig_replay.machine import ModelMachine
from memrig_replay.receipts import RECEIPTS, Log, forced, full
from memrig_replay.rwkv7 import Rwkv7, random_weights
from memrig_replay.study import SETTLED, TOLERANCE, study

PREDICTED = {
    "kimi_linear": {"full"},
    "qwen3_5_text": {"full"},
    "qwen3_5_moe_text": {"full"},
    "rwkv7": {"full"},
    "mamba2": {"diagonal", "full"},
    "falcon_h1": {"diagonal", "full"},
}
TEXT = tuple(torch.randint(256, (200,), generator=torch.Generator().manual_seed(0)).tolist())
PREFIX, RECORD, SUFFIX = TEXT[:20], TEXT[20:36], TEXT[36:]


@cache
def machine(family, dtype=torch.float32):
    if family == "rwkv7":
        return Rwkv7(random_weights(256))
    tiny = tiny_host(family)
    return ModelMachine(Host(tiny.model.to(dtype), tiny.chat.tokenizer))


def exact(errors):
    assert all(error < TOLERANCE or error > 10 * TOLERANCE for error in errors.values())
    return {name for name, error in errors.items() if error < TOLERANCE}


@pytest.mark.parametrize("family", PREDICTED)
def test_the_predicted_receipt_is_exact_for_frozen_inputs_and_not_for_native_ones(family):
    found = study(machine(family), [PREFIX], RECORD, SUFFIX)
    first, *later = found.cuts
    assert [cut.tokens for cut in found.cuts] == [0, 16, 32, 64, 128, 164]
    assert (first.criterion_holds, exact(first.native)) == (True, set(RECEIPTS))
    for cut in later:
        assert exact(cut.frozen) == PREDICTED[family]
        assert cut.identity_error < 1e-5
        assert cut.native["full"] > 1000 * cut.floor
        assert cut.native["full"] == pytest.approx(cut.forcing_ratio * cut.imprint, rel=1e-2)
        assert (cut.criterion_holds, cut.replay) == (False, 0)
    wanted = {"additive": set(RECEIPTS), "decaying": {"diagonal", "full"}, "delta": {"full"}}
    assert {rule: exact(errors) for rule, errors in found.rules.items()} == {
        rule: each for rule, each in wanted.items() if each >= PREDICTED[family]
    }
    assert list(found.partial) == ["1/8", "1/4", "1/2"]
    assert 0 < found.partial["1/2"] < found.partial["1/8"]


@pytest.mark.parametrize("family", RECURRENT)
def test_the_native_residual_stands_above_the_floor_in_bfloat16(family):
    found = study(machine(family, torch.bfloat16), [PREFIX], RECORD, SUFFIX[:SETTLED])
    cut = found.settled
    assert (cut.native["full"] > max(1000 * cut.floor, 2 * found.rechunked), cut.replay) == (1, 0)


def random_log(generator, tokens, diagonal=False):
    def drawn(size):
        return torch.rand(tokens, 1, 2, size, generator=generator, dtype=torch.float64)

    return Log(drawn(3), drawn(3), drawn(4), *(() if diagonal else (-drawn(3), drawn(3))))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 6), st.booleans())
def test_transport_and_forcing_equal_the_dense_products(seed, tokens, diagonal):
    generator = torch.Generator().manual_seed(seed)
    logs = [random_log(generator, tokens, diagonal) for _ in range(2)]
    starts = torch.randn(2, 1, 2, 3, 4, generator=generator, dtype=torch.float64)
    ends, product = list(starts), torch.eye(3, dtype=torch.float64)
    for t in range(tokens):
        for run, log in enumerate(logs):
            dense = torch.diag_embed(log.decay[t])
            if not diagonal:
                dense = dense + torch.einsum("lhi,lhj->lhij", log.erase[t], log.probe[t])
            ends[run] = dense @ ends[run] + torch.einsum("lhk,lhv->lhkv", log.key[t], log.value[t])
            product = product if run else dense @ product
    receipt = starts[0] - starts[1]
    forcing, omitted = forced(0 * receipt, starts[1], *logs)
    torch.testing.assert_close(full(receipt, logs[0]), product @ receipt)
    torch.testing.assert_close(omitted, ends[1])
    torch.testing.assert_close(product @ receipt + forcing, ends[0] - ends[1])
    assert not forced(0 * receipt, starts[1], logs[0], logs[0])[0].any()


@pytest.mark.parametrize("family", RECURRENT)
def test_the_first_layers_forcing_lasts_for_the_convolution_window(family):
    model = machine(family)
    before = model.advance(Active(), PREFIX)
    logs = [model.logged(s, SUFFIX[:8])[1] for s in (model.advance(before, RECORD), before)]
    differs = (logs[0].value - logs[1].value).abs().amax((2, 3)) > 1e-6  # [T, L]
    assert differs[:, 0].tolist() == [True] * 3 + [False] * 5
    assert differs[:, 1].all()


@pytest.mark.parametrize(
    ("family", "shape"),
    [*((family, {}) for family in RECURRENT), ("mamba2", {"time_step_limit": (0.0, 0.01)})],
)
def test_logging_changes_nothing_and_follows_single_tokens_too(family, shape):
    model, state = ModelMachine(tiny_host(family, **shape)), Active()
    module = sys.modules[type(model.model).__module__]
    functions = [getattr(module, name) for name in model.family.functions]
    for tokens in (TEXT[:1], TEXT[1:2], TEXT[2:4], TEXT[4:5]):
        plain, (logged, log) = model.advance(state, tokens), model.logged(state, tokens)
        assert all(map(torch.equal, plain.arrays.values(), logged.arrays.values()))
        start = model.matrices(state) if state.length else 0 * model.matrices(plain)
        torch.testing.assert_close(log.run(start), model.matrices(plain))
        state = plain
    assert functions == [getattr(module, name) for name in model.family.functions]


def test_another_threads_tokens_stay_out_of_the_log():
    model = machine("mamba2")
    with families.captured(model.model, model.family) as logs:
        other = threading.Thread(target=model.advance, args=(Active(), PREFIX))
        other.start()
        other.join()
        model.advance(Active(), RECORD)
    assert [len(log) for log in logs] == [len(RECORD)] * 4


def test_a_recurrence_that_has_changed_is_refused(monkeypatch):
    model = machine("kimi_linear")
    module = sys.modules[type(model.model).__module__]
    kernel = module.chunk_kimi_delta_attention
    monkeypatch.setattr(
        module,
        "chunk_kimi_delta_attention",
        lambda *given, beta, **named: kernel(*given, beta=2 * beta, **named),
    )
    with pytest.raises(InputError, match="not the one expected"):
        model.logged(Active(), PREFIX)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_rwkv7_gives_the_official_packages_logits_and_state(monkeypatch):
    monkeypatch.setenv("RWKV_V7_ON", "1")
    monkeypatch.setenv("RWKV_JIT_ON", "0")
    torch.save(random_weights(256), "tiny.pth")
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    flags = cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32
    package = importlib.import_module("rwkv.model")  # this switches them on for the whole process
    cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32 = flags
    official = package.RWKV("tiny", "cpu fp32")
    model, ours, theirs = machine("rwkv7"), Active(), None
    for tokens in (PREFIX, RECORD[:1], SUFFIX[:SETTLED]):
        expected, theirs = official.forward(list(tokens), theirs)
        torch.testing.assert_close(model.logits(ours, tokens), expected, atol=1e-4, rtol=0)
        ours = model.advance(ours, tokens)
        torch.testing.assert_close(
            model.matrices(ours), torch.stack(theirs[1::3]).mT, atol=1e-3, rtol=1e-4
        )


CHUNKS = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3).map(tuple), max_size=5)


@settings(max_examples=20)
@given(st.lists(CHUNKS, min_size=2, max_size=3), st.integers(1, 4))
def test_rwkv7_replays_exactly_from_any_history_to_any_other(versions, spacing):
    history = History(machine("rwkv7"), spacing)
    for chunks in versions:
        history = history.revised([PREFIX[:2], *chunks])
    certificate = certify(history, (1, 2))
    assert (certificate["passed"], certificate["largest_difference"]) == (True, 0)
