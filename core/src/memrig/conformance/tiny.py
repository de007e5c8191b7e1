"""A random four-layer model with a byte tokenizer, and a few records to write to it."""

from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from memrig.engine.host import Host
from memrig.spec.records import Example, Record, Triple

_TEMPLATE = (
    "<|turn|>system\nBe brief.<|end|>\n"
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)

_HYBRID = {"layer_types": ["linear_attention", "full_attention"] * 2}
RECURRENT: dict[str, dict[str, Any]] = {
    "kimi_linear": _HYBRID
    | {"num_key_value_heads": 4, "linear_num_heads": 2, "linear_head_dim": 16, "kv_lora_rank": 16}
    | {"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 16}
    | {"num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "qwen3_5_text": _HYBRID
    | {"head_dim": 16, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
    | {"linear_key_head_dim": 16, "linear_value_head_dim": 8},
    "mamba2": {"num_heads": 8, "head_dim": 8, "state_size": 4, "n_groups": 2, "chunk_size": 16},
    "falcon_h1": {
        "mamba_d_ssm": 32,
        "mamba_n_heads": 4,
        "mamba_d_state": 4,
        "mamba_chunk_size": 16,
    },
}
"""Extra configuration that makes each recurrent family tiny."""
RECURRENT["qwen3_5_moe_text"] = RECURRENT["qwen3_5_text"] | {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
}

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
    """A random four-layer model with a byte tokenizer. It needs no download.

    Args:
        family: A transformers model type.
        template: Whether the tokenizer has a chat template.
        tuned: Use the fast path if it supports the model.
        seed: The seed of the weights.
        **shape: Overrides of the model's configuration.
    """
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
    config = AutoConfig.for_model(family, **defaults | RECURRENT.get(family, {}) | shape)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config)
        if family in RECURRENT:
            _slow_decay(model)
    return Host(model, tokenizer, tuned=tuned)


def _slow_decay(model: Any) -> None:
    """As initialised, some families forget a record in 48 tokens, and any deletion looks exact."""
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            parameter.detach().zero_()
        elif name.endswith("dt_bias"):
            parameter.detach().uniform_(-5, -3)
