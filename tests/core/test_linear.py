"""Frozen products against torch's own."""

import copy

import pytest
import torch
from torch import nn

from memrig import Example, Host, InputError, LogitsSite, Memory, Plugin, Shared
from memrig.conformance import RECORDS, tiny_host
from memrig.engine import linear

pytestmark = pytest.mark.skipif(not linear.is_supported(tiny_host().model), reason="x86 only")


class Projections(nn.ModuleDict):
    dtype = torch.float32

    def num_parameters(self):
        return 0


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("one_input", [False, True])
def test_joined_projections_give_each_its_own_output_and_gradient(bias, one_input):
    torch.manual_seed(0)
    sizes = {"q_proj": 8, "k_proj": 4, "v_proj": 4}
    plain = Projections({name: nn.Linear(6, size, bias) for name, size in sizes.items()})
    fast = copy.deepcopy(plain.requires_grad_(False))
    assert len(linear.accelerate(fast)) == 1
    x, found = torch.randn(2, 5, 6, requires_grad=True), []
    for model in (plain, fast):
        inputs = [x if one_input else x * n for n in range(1, 5)]
        called = zip([*sizes, "k_proj"], inputs, strict=True)
        outputs = torch.cat([model[name](given).clamp_(max=0.5) for name, given in called], -1)
        found.append((outputs, torch.autograd.grad(outputs.square().sum(), x)))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_widened_product_rounds_once(dtype, monkeypatch):
    monkeypatch.setattr(linear, "is_native", lambda dtype: dtype == torch.float32)
    monkeypatch.setattr(linear, "WIDENED_VALUES", 1)
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in ((3, 16), (600, 16), (600,)))
    exact = nn.functional.linear(x.double(), weight.double(), bias.double())
    torch.testing.assert_close(linear.product(x, weight, bias), exact.to(dtype))
    tiny = tiny_host()
    assert Host(tiny.model.to(dtype), tiny.chat.tokenizer).path.kernel == "widened"


@pytest.mark.parametrize("mechanism", ["goal4", "lora"])
def test_bfloat16_rounds_training_and_never_scoring(host, mechanism):
    narrow = Host(host.model, host.chat.tokenizer, bfloat16_training=True)
    losses, logits = [], []
    for each in (host, narrow):
        epochs = []
        Memory(each, mechanism).write(RECORDS, on_epoch=epochs.append, max_epochs=3)
        losses.append([epoch.loss for epoch in epochs[1:]])
        logits.append(each.bare().logits([Example("Why?", "Because.")])[0])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)
    assert torch.equal(*logits)


def test_bfloat16_training_is_refused_where_it_would_do_nothing(host):
    with pytest.raises(InputError, match="tuned path"):
        Host(host.model, host.chat.tokenizer, tuned=False, bfloat16_training=True)


def test_a_sparse_reading_at_the_logits_trains(host):
    bias = torch.zeros(host.config.vocab_size, requires_grad=True)
    trainer = Shared(host, Plugin).trainer(
        [LogitsSite()], lambda query: (bias + 1).expand_as(query.scores).to_sparse()
    )
    trainer.fit([bias], [Example("Where?", "Oslo.")], epochs=1, learning_rate=0.1)
    assert bias.any()
