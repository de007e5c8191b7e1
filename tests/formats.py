"""Chat templates and vocabularies, each in the shape of a family of released models."""

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import PreTrainedTokenizerFast


def turns(turn, prompt, opening=""):
    loop = "{% for m in messages %}" + turn + "{% endfor %}"
    return opening + loop + "{% if add_generation_prompt %}" + prompt + "{% endif %}"


ANSWER = "{{ m.content.split('</think>')[-1] }}"
CHATML = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
TEMPLATES = {
    "none": None,
    "chatml": turns(CHATML, "<|im_start|>assistant\n"),
    # It thinks unless told not to, and shows a trace only in the last turn.
    "qwen3": turns(
        "<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' and loop.last %}"
        "<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}{{ m.content }}<|im_end|>\n",
        "<|im_start|>assistant\n"
        "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",
    ),
    # It prints the date, and trims what the user typed.
    "llama3.2": turns(
        "<|head|>{{ m.role }}<|body|>\n\n{{ m.content | trim }}<|eot|>",
        "<|head|>assistant<|body|>\n\n",
        "<s><|head|>system<|body|>\n\nToday: {{ strftime_now('%d %b %Y') }}<|eot|>",
    ),
    # Its marks are ordinary text, and a space leads the reply.
    "mistral": turns(
        "{% if m.role == 'user' %} [INST] {{ m.content }} [/INST]"
        "{% else %} {{ m.content }}</s>{% endif %}",
        "",
        "<s>",
    ),
    "gemma": turns(
        "<|head|>{{ 'model' if m.role == 'assistant' else m.role }}\n"
        "{{ m.content | trim }}<|eot|>\n",
        "<|head|>model\n",
        "<s>",
    ),
    # Its control tokens swallow the newline after them.
    "phi": turns("<|{{ m.role }}|>\n{{ m.content }}<|stop|>\n", "<|assistant|>\n{% else %}</s>"),
    # It always opens a trace, and drops those of earlier turns.
    "r1": turns(
        "{% if m.role == 'user' %}<|asks|>{{ m.content }}{% else %}<|says|>"
        + ANSWER
        + "</s>{% endif %}",
        "<|says|><think>\n",
        "<s>",
    ),
    # A reply has channels, and the token that ends an earlier turn also ends the analysis.
    "gpt-oss": turns(
        "{% if m.role != 'assistant' %}<|head|>{{ m.role }}<|body|>{{ m.content }}<|eot|>{% else %}"
        "{% if m.thinking %}<|head|>assistant<|channel|>analysis<|body|>{{ m.thinking }}<|eot|>"
        "{% endif %}<|head|>assistant<|channel|>final<|body|>{{ m.content }}"
        "{{ '</s>' if loop.last else '<|eot|>' }}{% endif %}",
        "<|head|>assistant",
        "<|head|>system<|body|>Date: {{ strftime_now('%Y-%m-%d') }}<|eot|>",
    ),
}
CONTROLS = [
    *("<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|head|>", "<|body|>", "<|eot|>"),
    *("<|channel|>", "<|asks|>", "<|says|>"),
]
SWALLOWING = ["<|user|>", "<|assistant|>", "<|stop|>"]
VOCABULARIES = ("gpt2", "qwen", "sentencepiece", "legacy")
"""qwen's, like Llama 3's, joins a mark to a newline. legacy puts a space after each control."""
CORPUS = [
    "Question: Where is it?\nAnswer: Paris.\nQuestion: Why?\nAnswer: Paris. user\n\n Tull."
] * 3


def tokenizer_of(vocabulary, template):
    backend = Tokenizer(models.BPE())
    alphabet = [chr(code) for code in range(10, 127)]
    if vocabulary in ("gpt2", "qwen"):
        pieces = pre_tokenizers.Split(Regex(r" ?\p{L}+|\d| ?[^\s\p{L}\d]+\n*|\s+"), "isolated")
        own = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=vocabulary == "gpt2")
        backend.pre_tokenizer = (
            own if vocabulary == "gpt2" else pre_tokenizers.Sequence([pieces, own])
        )
        backend.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    elif vocabulary == "sentencepiece":
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        backend.decoder = decoders.Metaspace(prepend_scheme="first")
    else:
        marks = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(marks)
        backend.pre_tokenizer = pre_tokenizers.Split("▁", "merged_with_next")
        spaces = [decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", left=1)]
        backend.decoder = decoders.Sequence(spaces)
    trainer = trainers.BpeTrainer(
        special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(CORPUS, trainer)
    if vocabulary in ("sentencepiece", "legacy"):
        backend.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
    backend.add_special_tokens([AddedToken(each, rstrip=True) for each in SWALLOWING])
    if "<think>" in (TEMPLATES[template] or ""):
        backend.add_tokens([AddedToken(each, normalized=False) for each in ("<think>", "</think>")])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATES[template],
    )
