import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from memrig import InputError
from memrig.chat import Chat

CONTROLS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEMPLATES = {
    "none": None,
    "chatml": CHATML,
    "thinking": CHATML + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",
    "inst": "<s>{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST] "
    "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}",
}


def tokenizer_of(style, template):
    """Byte-level like GPT-2's, or with word marks and a leading <s> like Llama 2's."""
    backend = Tokenizer(models.BPE())
    if style == "bytes":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        backend.decoder, alphabet = decoders.Metaspace(), [chr(code) for code in range(10, 127)]
    trainer = trainers.BpeTrainer(
        special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(["Question: Where is it?\nAnswer: Paris.\nParis. user"], trainer)
    if style == "marks":
        backend.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
    backend.add_tokens(["<think>", "</think>"] if template == "thinking" else [])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATES[template],
    )


@pytest.fixture(
    scope="module", params=[(s, t) for s in ("bytes", "marks") for t in TEMPLATES], ids=str
)
def chat(request):
    return Chat(tokenizer_of(*request.param))


def test_a_prompt_is_what_transformers_would_build(chat):
    if chat.templated:
        expected = chat.tokenizer.apply_chat_template(
            [{"role": "user", "content": "Where is it?"}],
            add_generation_prompt=True,
            enable_thinking=False,
        )
    else:
        expected = chat.tokenizer("Question: Where is it?\nAnswer:")
    assert chat.prompt("Where is it?") == expected["input_ids"]


def test_a_trained_reply_reads_back_as_written_and_ends_generation(chat):
    reply = chat.reply("Where is it?", "Paris.")
    assert chat.text(reply) == "Paris."
    assert [token in chat.stops for token in reply] == [False] * (len(reply) - 1) + [True]


@pytest.mark.parametrize("style", ["bytes", "marks"])
def test_without_a_template_the_reply_takes_its_leading_space(style):
    chat = Chat(tokenizer_of(style, "none"))
    whole = chat.tokenizer("Question: Where is it?\nAnswer: Paris.</s>").input_ids
    assert chat.prompt("Where is it?") + chat.reply("Where is it?", "Paris.") == whole
    assert (
        chat.text(chat.tokenizer.encode("Paris.\nQuestion:", add_special_tokens=False)) == "Paris."
    )


def test_a_following_prompt_continues_the_conversation():
    chat = Chat(tokenizer_of("bytes", "chatml"))
    turns = [("user", "One"), ("assistant", "Two"), ("user", "Three")]
    messages = [{"role": role, "content": content} for role, content in turns]
    tokens = chat.prompt("One") + chat.reply("One", "Two")[:-1] + chat.prompt("Three", follows=True)
    assert (
        tokens
        == chat.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    )


@given(
    st.lists(st.sampled_from([*CONTROLS, "<think>", "{{ 1 }}", "{}", "a", " ", "\n"])).map("".join)
)
def test_a_users_text_stays_text(chat, text):
    def controls(tokens):
        return [token for token in tokens if token in chat.tokenizer.added_tokens_decoder]

    prompt = chat.prompt(text)
    assert controls(prompt) == controls(chat.prompt("a"))
    assert controls(chat.reply("a", text)) == [chat.end]
    assert text.replace(" ", "") in chat.tokenizer.decode(prompt).replace(" ", "")


def test_a_template_that_drops_a_turn_is_refused():
    tokenizer = tokenizer_of("bytes", "none")
    tokenizer.chat_template = "Hello."
    with pytest.raises(InputError, match="each turn exactly once"):
        Chat(tokenizer)
