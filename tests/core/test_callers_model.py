"""Attaching harms no model, and threads get the replies that they would alone."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import memrig
from memrig import InputError, Memory
from memrig.conformance import RECORDS, tiny_host

FACTS = [("Orvane", "river", "Tull"), ("Pell", "anthem", "Low Tide"), ("Ada", "pet", "Rex")]
QUESTIONS = [f"What is the {relation} of {subject}?" for subject, relation, _ in FACTS]
SMALL = {"rehearsals": 8}
TOKENS = torch.arange(40, 52)[None]


@pytest.fixture
def tokenizer(host):
    return host.chat.tokenizer


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def generated(model, chat, question):
    prompt = torch.tensor([chat.prompt(question)])
    return chat.text(model.generate(prompt, max_new_tokens=10)[0, prompt.shape[1] :].tolist())


def test_threads_get_the_replies_that_they_would_alone(host, tokenizer, eager_switching):
    with memrig.attach(host.model, tokenizer, "addressed", **SMALL) as memory:
        memory.write(FACTS)
        calls = [
            *(lambda q=q: memory.ask(q) for q in QUESTIONS),
            *(lambda q=q: generated(host.model, host.chat, q) for q in QUESTIONS),
            lambda: host.model(TOKENS).logits.tolist(),
            lambda: host.model.model(TOKENS).last_hidden_state.tolist(),
            lambda: memory.forget(memory.write([("Skel", "flag", "Red")]))["passed"],
        ]
        alone = [call() for call in calls]
        assert alone[:6] == ["Tull.", "Low Tide.", "Rex."] * 2
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda call: call(), calls * 5)) == alone * 5


@pytest.mark.parametrize("tuned", [True, False])
def test_two_memories_on_one_host_do_not_meet(tuned, eager_switching):
    host = tiny_host(tuned=tuned)
    memories = [Memory(host, "lora", {"epochs": 2, "learning_rate": 0.02}, seed=n) for n in (0, 1)]
    for memory in memories:
        memory.write(RECORDS)
    runners = [host.bare(), *(memory.runner for memory in memories)]
    alone = [each.generate(QUESTIONS, 6) for each in runners]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda each: each.generate(QUESTIONS, 6), runners * 5)) == alone * 5


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("name", ["bm25", "lora"])
def test_a_quantised_model_that_has_not_run_is_untouched(model_dir, tokenizer, bits, name):
    pytest.importorskip("bitsandbytes")
    config = BitsAndBytesConfig(**{f"load_in_{bits}bit": True})
    model, other = (
        AutoModelForCausalLM.from_pretrained(
            model_dir, quantization_config=config, device_map="cpu"
        )
        for _ in range(2)
    )
    with memrig.attach(model, tokenizer, name) as memory:
        said = memory.ask(QUESTIONS[0], max_new_tokens=3)
        memory.save("facts.safetensors")
    assert torch.equal(model(TOKENS).logits, other(TOKENS).logits)
    with memrig.load(other, tokenizer, "facts.safetensors") as memory:
        assert memory.ask(QUESTIONS[0], max_new_tokens=3) == said


def test_an_offloaded_model_is_refused_and_untouched(model_dir, tokenizer, host):
    places = {"model.embed_tokens": "cpu", "model.layers": "disk", "model.norm": "cpu"}
    places |= {"model.rotary_emb": "cpu", "lm_head": "cpu"}
    model = AutoModelForCausalLM.from_pretrained(model_dir, device_map=places, offload_folder="off")
    with pytest.raises(InputError, match="offloaded"):
        memrig.attach(model, tokenizer, "bm25")
    assert torch.equal(model(TOKENS).logits, host.model(TOKENS).logits)


def test_a_peft_model_attaches_with_its_adapters(host, tokenizer):
    base = generated(host.model, host.chat, "Why?")
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False, lora_alpha=64)
    model = peft.get_peft_model(host.model, config)
    adapted, trainable = generated(model, host.chat, "Why?"), model.get_nb_trainable_parameters()
    with memrig.attach(model, tokenizer, "addressed", **SMALL) as memory:
        memory.write(FACTS)
        assert memory.ask("Why?", max_new_tokens=10) == adapted != base
        assert memory.ask(QUESTIONS[0]) == generated(model, host.chat, QUESTIONS[0]) == "Tull."
    assert generated(model, host.chat, QUESTIONS[0]) != "Tull."
    assert model.get_nb_trainable_parameters() == trainable
    prompted = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(InputError, match="learns a prompt"):
        memrig.attach(peft.get_peft_model(tiny_host().model, prompted), tokenizer, "none")


def test_a_copy_of_the_model_is_a_bare_model_of_its_own(host, tokenizer):
    bare = generated(host.model, host.chat, QUESTIONS[0])
    with memrig.attach(host.model, tokenizer, "addressed", **SMALL) as memory:
        memory.write(FACTS)
        other = copy.deepcopy(host.model)
        assert generated(other, host.chat, QUESTIONS[0]) == bare
        assert generated(host.model, host.chat, QUESTIONS[0]) == "Tull."
    other.lm_head.weight.zero_()
    assert not other(TOKENS).logits.any()


@pytest.mark.parametrize("name", ["lora", "addressed"])
def test_inference_mode_changes_nothing(host, tokenizer, name):
    def saved():
        own = SMALL if name == "addressed" else {"epochs": 2}
        with memrig.attach(host.model, tokenizer, name, **own) as memory:
            memory.ask("Why?", max_new_tokens=1)
            memory.write(FACTS)
            return memory.memory.encode()

    with torch.inference_mode():
        inside = saved()
    assert inside == saved()


@pytest.mark.parametrize("keyword", ["cache", "past_key_values"])
def test_a_filled_cache_is_refused_under_either_name(host, tokenizer, keyword):
    cache = host.model(TOKENS).cache
    with memrig.attach(host.model, tokenizer, "pair_cache"):
        for call in (host.model, host.model.generate):
            with pytest.raises(InputError, match="already filled"):
                call(torch.arange(40, 54)[None], **{keyword: cache})


def test_a_memory_for_another_dtype_names_both(host, tokenizer):
    with memrig.attach(host.model.bfloat16().float(), tokenizer, "bm25") as memory:
        memory.save("facts.safetensors")
    with pytest.raises(InputError, match="in float32, and it is loaded in bfloat16"):
        memrig.load(host.model.bfloat16(), tokenizer, "facts.safetensors")


def test_a_four_bit_model_that_has_generated_is_untouched(tokenizer):
    """On a processor with bfloat16, generating has repacked its weights."""
    pytest.importorskip("bitsandbytes")
    tiny_host(hidden_size=128, head_dim=16).model.save_pretrained("wide")
    model = AutoModelForCausalLM.from_pretrained(
        "wide", quantization_config=BitsAndBytesConfig(load_in_4bit=True), device_map="cpu"
    )
    with torch.no_grad():
        before = model(TOKENS).logits
        with memrig.attach(model, tokenizer, "bm25") as memory:
            memory.ask(QUESTIONS[0], max_new_tokens=2)
        assert torch.equal(model(TOKENS).logits, before)


@pytest.mark.parametrize("merged", [False, True])
def test_a_memory_trains_through_a_peft_model_merged_or_not(host, tokenizer, merged):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    base, model = host.model(TOKENS).logits, peft.get_peft_model(host.model, config)
    adapted, reply = model(TOKENS).logits, generated(model, host.chat, "Why?")
    if merged:
        model.merge_adapter()
    with memrig.attach(model, tokenizer, "kv_anticollapse", epochs=10) as memory:
        memory.write(FACTS)
        assert memory.ask("Why?", max_new_tokens=10) == generated(model, host.chat, "Why?") != reply
        memory.gate = 0
        assert memory.ask("Why?", max_new_tokens=10) == reply
    torch.testing.assert_close(model(TOKENS).logits, adapted, atol=1e-4, rtol=0)
    assert not torch.allclose(adapted, base, atol=1e-2)
