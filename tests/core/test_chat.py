import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import memrig
from formats import CONTROLS, TEMPLATES, VOCABULARIES, tokenizer_of, turns
from memrig import InputError
from memrig.conformance import tiny_host
from memrig.engine.chat import Chat

QUESTION = "Where is it?"
DATED, ALWAYS_THINKS = ("llama3.2", "gpt-oss"), ("r1", "gpt-oss")


@pytest.fixture(scope="module", params=[(v, t) for v in VOCABULARIES for t in TEMPLATES], ids=str)
def chat(request):
    chat = Chat(tokenizer_of(*request.param))
    chat.family = request.param[1]
    return chat


def rendered(chat, *said, **options):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(said)]
    asks = len(said) % 2 == 1
    return chat.tokenizer.apply_chat_template(messages, add_generation_prompt=asks, **options)[
        "input_ids"
    ]


def encoded(chat, text):
    return chat.tokenizer.encode(text, add_special_tokens=False)


def test_a_prompt_is_what_transformers_would_build(chat):
    if chat.family == "none":
        assert chat.prompt(QUESTION) == chat.tokenizer(f"Question: {QUESTION}\nAnswer:").input_ids
    elif chat.family in DATED:
        assert chat.date == "2025-01-01"
        assert "2025" in chat.tokenizer.decode(chat.prompt(QUESTION))
    else:
        own = chat.thinking if chat.family == "r1" else chat
        for question in (QUESTION, f"{QUESTION} "):
            assert own.prompt(question) == rendered(chat, question, enable_thinking=False)
        assert chat.date is None
    assert (chat.thinking is not None) == (chat.family in ("qwen3", *ALWAYS_THINKS))


def test_a_trained_reply_is_as_the_template_has_it(chat):
    reply = chat.reply(QUESTION, "Paris.")
    assert chat.text(reply) == "Paris."
    assert [token in chat.stops for token in reply] == [False] * (len(reply) - 1) + [True]
    if chat.family in ("mistral", "phi", "gpt-oss"):
        whole = rendered(chat, QUESTION, "Paris.")
        start = len(whole) - len(reply) - (chat.family == "phi")
        assert whole[start : start + len(reply)] == reply


def test_a_following_prompt_continues_the_conversation():
    chat = Chat(tokenizer_of("gpt2", "chatml"))
    tokens = chat.prompt("One") + chat.reply("One", "Two")[:-1] + chat.prompt("Three", follows=True)
    assert tokens == rendered(chat, "One", "Two", "Three")


def test_the_last_turn_is_found_in_a_callers_own_conversation(chat):
    if chat.templated:
        said = [[QUESTION], ["Hello.", "Hi.", QUESTION]]
        modes = [{}, {"enable_thinking": False}]
        prompts = [rendered(chat, *each, **mode) for each in said for mode in modes]
    else:
        earlier = ("", "Question: Why?\nAnswer: So.\n")
        prompts = [chat.tokenizer(f"{e}Question: {QUESTION}\nAnswer:").input_ids for e in earlier]
    for prompt in (chat.prompt(QUESTION), *prompts):
        turn = chat.last_turn(prompt)
        assert (turn.text, turn.reply_start) == (QUESTION, len(prompt))
        assert chat.last_turn(prompt + chat.continuation("Paris")).reply_start == len(prompt)
    assert chat.last_turn(chat.literal("Just text")).reply_start is None


TRACES = {
    "qwen3": ("<think>\nParis?", "\n</think>\n\nRome.<|im_end|>"),
    "r1": ("Paris?", "\n</think>\n\nRome.</s>"),
    "gpt-oss": (
        "<|channel|>analysis<|body|>Paris?",
        "<|eot|><|head|>assistant<|channel|>final<|body|>Rome.</s>",
    ),
}


@pytest.mark.parametrize("vocabulary", VOCABULARIES[:3])
@pytest.mark.parametrize("family", TRACES)
def test_a_trace_is_never_the_answer(vocabulary, family):
    direct = Chat(tokenizer_of(vocabulary, family))
    chat, (trace, rest) = direct.thinking, TRACES[family]
    assert chat.split(encoded(chat, trace)) == ("Paris?", "")
    whole = encoded(chat, trace + rest)
    assert chat.text(whole) == "Rome."
    assert [token in chat.stops for token in whole] == [False] * (len(whole) - 1) + [True]
    assert chat.text(chat.reply(QUESTION, "Rome.")) == "Rome."
    # Outside that mode, the prompt has already closed the trace.
    assert direct.tokenizer.decode(direct.prompt(QUESTION)).rstrip().endswith(chat.frame.trace_end)


def test_without_a_template_a_reply_may_have_lines_and_ends_at_the_next_turn():
    chat = Chat(tokenizer_of("qwen", "none"))
    assert chat.text(chat.reply(QUESTION, "Pay.\nSit.\n\nGo.")) == "Pay.\nSit.\nGo."
    for more in ("\nQuestion: Why?", "\n\nSo it goes."):
        assert chat.text(encoded(chat, f" Paris.{more}")) == "Paris."


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from([*CONTROLS, "<think>", "{{ 1 }}", "{}", "a", " ", "\n"])).map("".join)
)
def test_a_users_text_stays_text(chat, text):
    def controls(tokens):
        return [token for token in tokens if token in chat.tokenizer.added_tokens_decoder]

    prompt = chat.prompt(text)
    assert controls(prompt) == controls(chat.prompt("a"))
    assert controls(chat.reply("a", text)) == [chat.end]
    assert "".join(chat.question(chat.prompt(f"a{text}a"))[0].split()) == "".join(
        f"a{text}a".split()
    )


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("Hello.", "each turn exactly once"),
        ("{{ raise_exception('no') }}", "template fails"),
        (turns("{{ m.role }}: {{ m.content }}\n", "Go on: "), "cannot tell where a reply starts"),
    ],
)
def test_a_template_that_cannot_be_understood_is_refused(template, cause):
    tokenizer = tokenizer_of("gpt2", "none")
    tokenizer.chat_template = template
    with pytest.raises(InputError, match=cause):
        Chat(tokenizer)


SHAPES = [(v, "none") for v in VOCABULARIES] + [
    *(("qwen", each) for each in ("qwen3", "llama3.2", "r1", "gpt-oss")),
    *(("sentencepiece", "mistral"), ("sentencepiece", "gemma"), ("legacy", "phi")),
]


@pytest.mark.parametrize(("vocabulary", "family"), SHAPES)
def test_a_memory_answers_in_each_format_under_the_models_own_generate(vocabulary, family):
    tokenizer = tokenizer_of(vocabulary, family)
    model = tiny_host(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id).model
    facts = [("Orvane", "river", "Tull"), ("Pell", "anthem", "Ebb"), ("Skel", "flag", "Red")]
    with memrig.attach(model, tokenizer, "addressed", rehearsals=8) as memory:
        memory.write(facts)
        chat = memory.memory.host.chat
        for subject, relation, value in facts:
            question = f"What is the {relation} of {subject}?"
            assert memory.ask(question) == f"{value}."
            prompt = rendered(chat, question) if chat.templated else chat.prompt(question)
            output = model.generate(
                torch.tensor([prompt]), max_new_tokens=24, eos_token_id=chat.end, do_sample=False
            )
            assert (chat.thinking or chat).text(output[0, len(prompt) :].tolist()) == f"{value}."


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("vocabulary", "family"), SHAPES)
def test_text_is_inserted_into_tokens_as_if_it_had_been_typed(vocabulary, family, raw):
    chat = Chat(tokenizer_of(vocabulary, family), raw=raw)
    for text in ("Facts: so.\nQuestion: ", "The river is Tull.\n"):
        for question in ("The river is", "What is it?"):
            assert chat.inserted(text, chat.prompt(question)) == chat.prompt(text + question)
