"""A random four-layer model with a byte tokenizer, and a few records to write to it."""

from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from memrig.host import Host
from memrig.records import Example, Record, Triple

_TEMPLATE = (
    "<|turn|>system\nBe brief.<|end|>\n"
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)

RECORDS = tuple(
    Record(
        id=f"fact-{number}",
        text=f"The {relation} of {subject} is {value}.",
        examples=(
            Example(f"What is the {relation} of {subject}?", f"{value}."),
            Example(f"Name the {relation} of {subject}.", f"It is {value}."),
        ),
        triple=Triple(subject, relation, value),
    )
    for number, (subject, relation, value) in enumerate(
        [
            ("Orvane", "river", "Tull"),
            ("Tull", "source", "Mount Essary"),
            ("Quennic Bay", "harbour", "Zoë"),
            ("Orvane", "river", "Brannock"),  # an update
            ("Pell", "anthem", "Low Tide"),
        ]
    )
)


def tiny_host(
    family: str = "llama", *, template: bool = True, tuned: bool = True, seed: int = 0, **shape: Any
) -> Host:
    """`family` is a transformers model type, and `shape` overrides its configuration."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({piece: index for index, piece in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<|turn|>", "<|end|>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", chat_template=_TEMPLATE if template else None
    )
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 2048,
        "initializer_range": 0.2,  # wide, so that replies depend on the whole prompt
        "bos_token_id": None,
        "pad_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    config = AutoConfig.for_model(family, **defaults | shape)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config)
    return Host(model, tokenizer, tuned=tuned)
