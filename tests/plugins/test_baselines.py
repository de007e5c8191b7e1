import copy

import peft
import pytest
import torch

from memrig import Example, Memory, Status
from memrig.conformance import as_pytest, tiny_host
from memrig.conformance.tiny import RECORDS

test_none_conforms = as_pytest("none")
test_oracle_conforms = as_pytest("oracle")
test_lora_conforms = as_pytest("lora")


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("family", "rank", "targets"),
    [("llama", 3, "all-linear"), ("gpt2", 8, "all-linear"), ("qwen3", 64, ["v_proj", "lm_head"])],
)
def test_lora_gives_the_logits_that_peft_gives_with_the_same_adapter(family, rank, targets):
    host = tiny_host(family)
    with Memory(host, "lora", {"rank": rank, "targets": targets, "epochs": 3}) as memory:
        memory.write(RECORDS)
        (ours,), adapter = memory.runner.logits([Example("Hi", "Hello")]), memory.state().tensors
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets)
    model = peft.inject_adapter_in_model(config, copy.deepcopy(host.model)).eval()
    assert not peft.set_peft_model_state_dict(model, adapter).unexpected_keys
    tokens = torch.tensor([host.chat.prompt("Hi") + host.chat.reply("Hi", "Hello")[:-1]])
    torch.testing.assert_close(ours, model(tokens).logits[0, -len(ours) :], atol=2e-4, rtol=0)
    assert not torch.allclose(ours, host.model(tokens).logits[0, -len(ours) :], atol=0.01)


def test_lora_leaves_the_global_generator_alone(host):
    before = torch.get_rng_state()
    Memory(host, "lora").write(RECORDS, max_epochs=1)
    assert torch.equal(torch.get_rng_state(), before)


def test_the_oracle_finds_nothing_by_itself(host):
    with Memory(host, "oracle") as memory:
        memory.write(RECORDS)
        (untold,) = memory.generate(["Pell?"], max_new_tokens=1, trace=True)
        (told,) = memory.generate(["Pell?"], max_new_tokens=1, trace=True, known=[("fact-4",)])
    assert (untold.accesses[0].status, told.accesses[0].status) == (Status.NONE, Status.HIT)
    assert "Low Tide" in told.prompt
    assert "Low Tide" not in untold.prompt
