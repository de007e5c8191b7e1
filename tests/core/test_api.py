import copy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import StaticCache, pipeline

import memrig
from memrig import InputError, Record
from memrig.conformance import RECORDS, tiny_host

FACTS = [("Orvane", "river", "Tull"), ("Pell", "anthem", "Low Tide")]
QUESTIONS = ["What is the river of Orvane?", "Anthem of Pell?", "Is it raining today, or not?"]
SMALL = {"rehearsals": 8}
INSIDE = {
    "lora": {"epochs": 3, "learning_rate": 0.02},
    "kv_anticollapse": {"epochs": 3, "learning_rate": 0.05},
    "pkm": {"epochs": 3},
    "pair_cache": {},
    "addressed": SMALL,
    "bm25": {},
    "sieve": {},
    "context": {},
}


@pytest.fixture
def held():
    """A model as a user holds one: trainable."""
    host = tiny_host()
    tokenizer = host.chat.tokenizer
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    return host.model.requires_grad_(True), tokenizer


def encoded(tokenizer, questions, **padding):
    chats = [[{"role": "user", "content": each}] for each in questions]
    padding = padding or {"padding": True}
    return tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, return_tensors="pt", **padding
    )


def generated(model, tokenizer, questions=QUESTIONS, padding=(), **options):
    inputs = encoded(tokenizer, questions, **dict(padding))
    output = model.generate(**inputs, max_new_tokens=6, **{"do_sample": False} | options)
    new = output[:, inputs.input_ids.shape[1] :]
    return [text.strip() for text in tokenizer.batch_decode(new, skip_special_tokens=True)]


def test_the_whole_life_of_a_memory(held):
    with memrig.attach(*held, "bm25") as memory:
        bare = memory.ask(QUESTIONS[0], max_new_tokens=6)
        river, anthem, note = memory.write([*FACTS, "It is a statement."])
        assert memory.ask(QUESTIONS[0], max_new_tokens=6) != bare
        memory.forget(river)
        assert memory.ask(QUESTIONS[0], max_new_tokens=6) == bare
        said = memory.ask(QUESTIONS[1])
        memory.save("facts.safetensors")
    with memrig.load(*held, "facts.safetensors") as memory:
        assert memory.ask(QUESTIONS[1]) == said
        assert memory.memory.records == (anthem, note)
        assert set(memory.write([FACTS[0]] * 3)).isdisjoint((anthem, note))


@pytest.mark.parametrize("name", INSIDE)
def test_the_models_own_generate_gives_memrigs_replies(held, name):
    model, tokenizer = held
    bare = generated(*held)
    with memrig.attach(*held, name, **INSIDE[name]) as memory:
        memory.write(RECORDS)
        ours = [memory.ask(each, max_new_tokens=6) for each in QUESTIONS]
        assert generated(*held) == ours
        assert name == "pair_cache" or ours != bare
        assert generated(*held, use_cache=False) == ours
        assert generated(*held, cache_implementation="static") == ours
        assert generated(*held, padding={"padding": "max_length", "max_length": 90}) == ours
        chat = [{"role": "user", "content": QUESTIONS[0]}]
        piped = pipeline("text-generation", model=model, tokenizer=tokenizer)
        said = piped(chat, max_new_tokens=6, do_sample=False)[0]["generated_text"][-1]["content"]
        assert said.strip() == ours[0]
        memory.gate = 0
        assert generated(*held) == bare
    assert generated(*held) == bare


@pytest.mark.parametrize("name", INSIDE)
def test_beams_carry_their_own_state(held, name):
    """A beam's score must be that of its tokens in one pass, where no carry is moved."""
    model, tokenizer = held
    with memrig.attach(*held, name, **INSIDE[name]) as memory:
        memory.write(RECORDS)
        inputs = encoded(tokenizer, QUESTIONS[:1])
        options = {"num_beams": 4, "num_return_sequences": 4, "length_penalty": 0.0}
        options |= {"return_dict_in_generate": True, "output_scores": True, "eos_token_id": None}
        beams = model.generate(**inputs, max_new_tokens=4, **options)
        with torch.no_grad():
            logs = model(beams.sequences).logits[:, -5:-1].log_softmax(-1)
    scores = logs.gather(2, beams.sequences[:, -4:, None]).sum((1, 2))
    assert torch.allclose(scores, beams.sequences_scores, atol=1e-2, rtol=1e-4)


def test_a_forward_pass_reads_the_memory(held):
    model, _ = held
    with memrig.attach(*held, "addressed", **SMALL) as memory, torch.no_grad():
        memory.write(FACTS)
        chat, example = memory.memory.host.chat, memrig.Example(QUESTIONS[0], "Tull.")
        reply = chat.reply(example.question, example.reply)
        tokens = torch.tensor([chat.prompt(example.question) + reply[:-1]])
        logits = model(tokens).logits[0, -len(reply) :]
        assert logits.argmax(-1).tolist() == reply
        assert torch.allclose(logits, memory.memory.runner.logits([example])[0], atol=1e-3)


def test_an_exception_detaches_and_leaves_the_model_as_it_was(held):
    model, tokenizer = held
    model.train()
    before, weights = set(vars(model)), copy.deepcopy(model.state_dict())

    def fail():
        with memrig.attach(*held, "lora", **INSIDE["lora"]) as memory:
            memory.write(FACTS)
            model.generate(**encoded(tokenizer, QUESTIONS), max_new_tokens=2, stopping_criteria=[1])

    with pytest.raises(TypeError):
        fail()
    assert set(vars(model)) == before
    assert model.training
    assert all(each.requires_grad and each.grad is None for each in model.parameters())
    assert all(torch.equal(weights[name], each) for name, each in model.state_dict().items())
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt_lookup_num_tokens": 2}, "assisted generation"),
        ({"guidance_scale": 2.0}, "guidance"),
        ({"prefill_chunk_size": 4}, "chunked prefill"),
        ({"penalty_alpha": 0.5, "top_k": 4}, "contrastive search"),
    ],
)
def test_a_mode_that_cannot_be_followed_is_refused(held, options, cause):
    with memrig.attach(*held, "pair_cache"), pytest.raises(InputError, match=cause):
        generated(*held, QUESTIONS[:1], **options)


def test_inputs_that_cannot_be_followed_are_refused(held):
    model, tokenizer = held
    inputs = encoded(tokenizer, QUESTIONS[:1])
    cache = model(inputs.input_ids[:, :5]).cache
    with memrig.attach(*held, "pair_cache"):
        with pytest.raises(InputError, match="already filled"):
            model.generate(**inputs, cache=cache, max_new_tokens=1)
        with pytest.raises(InputError, match="inputs_embeds"):
            model.generate(inputs_embeds=torch.zeros(1, 3, model.config.hidden_size), max_length=5)
        with pytest.raises(InputError, match="labels"):
            model(**inputs, labels=inputs.input_ids)
        tokenizer.padding_side = "right"
        with pytest.raises(InputError, match="padding on the right"):
            generated(*held)


def test_a_memory_in_a_cache_is_never_passed_over_in_silence(held):
    with memrig.attach(*held, "replay"), pytest.raises(InputError, match="use the memory's ask"):
        generated(*held)


def test_generate_never_shows_or_counts_what_a_memory_adds_to_the_prompt(held):
    model, tokenizer = held
    inputs, streamed = encoded(tokenizer, QUESTIONS[:1]), []
    width = inputs.input_ids.shape[1]
    streamer = SimpleNamespace(put=lambda new: streamed.extend(new.flatten().tolist()), end=list)
    with memrig.attach(*held, "bm25") as memory:
        memory.write(FACTS)
        output = model.generate(**inputs, max_length=width + 3, streamer=streamer, do_sample=False)
        (reply,) = memory.memory.generate(QUESTIONS[:1], max_new_tokens=3)
        with pytest.raises(InputError, match="fixed size"):
            model.generate(**inputs, cache=StaticCache(model.config, width + 3), max_new_tokens=2)
    assert output[0].tolist() == streamed == [*inputs.input_ids[0].tolist(), *reply.tokens]


def test_records_go_before_the_last_turn_and_change_no_logit_before_the_reply(held):
    model, tokenizer = held

    def conversation(last):
        turns = zip(("user", "assistant", "user"), (QUESTIONS[1], "So.", last), strict=True)
        chat = [{"role": role, "content": text} for role, text in turns]
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")

    shown = memrig.facts_before([Record.of(*FACTS[0], id="").text]) + QUESTIONS[0]
    with torch.no_grad():
        bare, expected = (model(**conversation(last)).logits[0] for last in (QUESTIONS[0], shown))
        with memrig.attach(*held, "bm25") as memory:
            memory.write(FACTS)
            logits = model(**conversation(QUESTIONS[0])).logits[0]
    assert torch.equal(logits[:-1], bare[:-1])
    assert torch.allclose(logits[-1], expected[-1], atol=1e-3)
    assert not torch.allclose(logits[-1], bare[-1], atol=1e-3)


@pytest.mark.parametrize("name", ["addressed", "bm25"])
def test_a_lookup_says_whether_the_memory_is_used(held, name):
    with memrig.attach(*held, name, **INSIDE[name]) as memory:
        memory.write(FACTS)
        assert memory.lookup(QUESTIONS[0]) == memrig.Lookup(True, memory.records[:1])
        assert memory.lookup("Why?") == memrig.Lookup(False, [])
        memory.gate = 0
        assert not memory.lookup(QUESTIONS[0]).used


def test_a_recurrent_model_generates_with_its_memory():
    host = tiny_host("mamba2")
    held = host.model, host.chat.tokenizer
    with memrig.attach(*held, "addressed", **SMALL) as memory:
        memory.write(FACTS)
        assert generated(*held, QUESTIONS[:1], {"padding": False}) == ["Tull."]


def test_one_model_holds_one_memory_at_a_time(held):
    with memrig.attach(*held, "none"), pytest.raises(InputError, match="already has a memory"):
        memrig.attach(*held, "none")
    with pytest.raises(InputError, match="unknown setting"):
        memrig.attach(*held, "lora", rnak=2)
    memrig.attach(*held, "none").detach()
    with pytest.raises(InputError, match="not a causal model"):
        memrig.attach("gpt2", held[1], "none")


@pytest.mark.parametrize(
    "facts",
    [
        "One.",
        FACTS[0],
        ("Ada", "date of birth", "1815"),
        [FACTS[0][:2]],
        [("a", "b", 3.10)],
        [""],
        RECORDS[0],
    ],
)
def test_what_is_not_a_list_of_facts_is_refused(held, facts):
    with memrig.attach(*held, "bm25") as memory:
        with pytest.raises(InputError):
            memory.write(facts)
        assert memory.memory.records == ()


def test_a_memory_for_another_model_is_refused_and_leaves_nothing_attached(held):
    with memrig.attach(*held, "bm25") as memory:
        memory.write([Record("mine", "Kept.")])
        memory.save("facts.safetensors")
    other = tiny_host(seed=1).model
    with pytest.raises(InputError, match="another model"):
        memrig.load(other, held[1], "facts.safetensors")
    assert "generate" not in vars(other)


def test_three_short_statements_are_not_taken_for_a_triple(held):
    with memrig.attach(*held, "bm25") as memory:
        assert len(memory.write(["Ann likes tea", "Bob runs", "Cy sings well"])) == 3


def test_records_are_listed_and_certified_after_loading_too(held):
    with memrig.attach(*held, "sieve") as memory:
        memory.write([*FACTS, "Tull floods in May.", ("Brae", "keeper", "Old Tull")])
        memory.save("facts.safetensors")
    with memrig.load(*held, "facts.safetensors") as memory:
        assert memory.records[1] == Record.of(*FACTS[1], id="record-2")
        certificate = memory.forget(subject="tull")
        assert certificate["forgotten"] == ["record-1", "record-3"]
        assert [each["id"] for each in certificate["still_named"]] == ["record-4"]
        assert memory.certificate().items() <= certificate.items()
        assert (certificate["passed"], certificate["records"]) == (True, ["record-2", "record-4"])


def test_forgetting_a_correction_names_the_value_that_answers_again(held):
    with memrig.attach(*held, "addressed", **SMALL) as memory:
        (old,), new = memory.write(FACTS[:1]), memory.write([("orvane", "River", "Wend")])
        assert [each.id for each in new.superseded[new[0]]] == [old]
        assert memory.ask(QUESTIONS[0]) == "Wend."
        assert [each["id"] for each in memory.forget(new)["same_key"]] == [old]
        assert memory.ask(QUESTIONS[0]) == "Tull."


@pytest.mark.parametrize("name", ["bm25", "addressed", "replay"])
def test_equal_memories_save_to_equal_bytes_and_keep_the_files_mode(held, name):
    path, own = Path("facts.safetensors"), SMALL if name == "addressed" else {}
    with memrig.attach(*held, name, **own) as memory:
        memory.write(FACTS[:1])
        memory.save(path)
    first = path.read_bytes()
    path.chmod(0o600)
    Path(".facts.safetensors.0123abcd").write_text("what a killed save left")
    with memrig.attach(*held, name, **own) as memory:
        memory.forget(memory.write(FACTS)[1])
        for _ in range(8):
            memory.save(path)
            assert path.read_bytes() == first
    assert (path.stat().st_mode & 0o777, list(Path().glob(".facts*"))) == (0o600, [])


def test_generate_stops_clearly_where_the_records_overrun_the_context():
    host = tiny_host("gpt2", max_position_embeddings=150)
    held = host.model, host.chat.tokenizer
    with memrig.attach(*held, "bm25") as memory:
        memory.write(FACTS)
        with pytest.raises(InputError, match="context holds 150"):
            generated(*held, QUESTIONS[:1], {"padding": False}, min_new_tokens=6)
