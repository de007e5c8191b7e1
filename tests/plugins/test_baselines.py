import copy

import peft
import pytest
import torch
from transformers import Gemma3Config, Gemma3ForConditionalGeneration

from memrig import Example, Host, Memory, Status
from memrig.conformance import as_pytest, tiny_host
from memrig.conformance.tiny import RECORDS

test_none_conforms = as_pytest("none")
test_oracle_conforms = as_pytest("oracle")
test_lora_conforms = as_pytest("lora")
test_goal4_conforms = as_pytest("goal4", {"parameters": 2000})
test_context_conforms = as_pytest("context")
test_bm25_conforms = as_pytest("bm25", {"top_k": 2})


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


def test_goal4_has_the_slot_memorys_layer_and_size():
    host = tiny_host(hidden_size=1024, num_hidden_layers=2)
    ours, theirs = (Memory(host, name) for name in ("goal4", "goal5"))
    sizes = [sum(each.numel() for each in memory.parameters()) for memory in (ours, theirs)]
    assert (ours.sites, ours.settings["parameters"], sizes[1]) == (theirs.sites, 739_456, 739_456)
    assert abs(sizes[0] - sizes[1]) <= 1024


def shown(memory, question):
    (reply,) = memory.generate([question], max_new_tokens=1, trace=True)
    assert all((r.text in reply.prompt) == (r.id in reply.accesses[0].records) for r in RECORDS)
    return reply.accesses[0].records


def test_context_shows_every_current_fact(host):
    with Memory(host, "context") as memory:
        memory.write(RECORDS)
        assert set(shown(memory, "Hello?")) == {"fact-1", "fact-2", "fact-3", "fact-4"}


def test_bm25_shows_the_best_current_facts_and_none_that_shares_no_word(host):
    with Memory(host, "bm25", {"top_k": 2}) as memory:
        assert shown(memory, "Orvane?") == ()
        memory.write(RECORDS)
        assert shown(memory, "Which river has ORVANE, and is Pell near?") == ("fact-3", "fact-4")
        assert [shown(memory, each) for each in ("Zoë?", "What is the time?")] == [("fact-2",), ()]
        memory.forget(["fact-3"])
        assert shown(memory, "Orvane?") == ("fact-0",)


def gemma_with_vision():
    text = tiny_host("gemma3_text").model.config
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    config = Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    return Host(Gemma3ForConditionalGeneration(config), tiny_host().chat.tokenizer)


def test_lora_leaves_a_vision_tower_alone():
    with Memory(gemma_with_vision(), "lora") as memory:
        projections = memory.diagnostics()["projections"]
    assert len(projections) == 4 * 7
    assert all(".language_model." in name for name in projections)


@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe"])
def test_lora_adapts_a_mixtures_experts_as_if_their_weights_had_changed(family):
    shape = {"num_local_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    host, merged = (tiny_host(family, **shape) for _ in range(2))
    examples = list(RECORDS[0].examples)
    bare = host.bare().logits(examples)[0]
    settings = {"epochs": 2, "learning_rate": 0.02, "targets": ["gate_up_proj", "down_proj"]}
    with Memory(host, "lora", settings) as memory:
        memory.write(RECORDS)
        assert len(memory.diagnostics()["projections"]) == 4 * 2
        for name, factors in memory.plugin.read().value.items():
            merged.model.get_parameter(name).add_((factors.up @ factors.down).detach())
        ours = memory.runner.logits(examples)[0]
    assert torch.allclose(ours, merged.bare().logits(examples)[0], atol=1e-4)
    assert not torch.allclose(ours, bare, atol=0.1)
    assert torch.equal(host.bare().logits(examples)[0], bare)
