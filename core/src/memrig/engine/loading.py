"""Loading a model by hub id or from a folder: safetensors only, and no remote code."""

import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file
from transformers.utils.peft_utils import ADAPTER_CONFIG_NAME

from memrig.engine import linear
from memrig.engine.host import Host
from memrig.errors import InputError, brief

LARGE_BYTES = 2 * 2**30
"""A larger checkpoint keeps its own dtype. In half precision, this is a billion parameters."""


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA when it is present."""
    choices = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name == "auto":
        return torch.device(choices[1] if len(choices) > 1 else "cpu")
    if name in choices or (name == "cuda" and len(choices) > 1):
        return torch.device(name)
    raise InputError(f"no device {name!r} here; choose from: auto, {', '.join(choices)}")


def load_host(
    model: str,
    *,
    revision: str | None = None,
    device: str = "auto",
    dtype: str | None = None,
    attention: str | None = None,
    tuned: bool = True,
    batch_size: int = 128,
    bfloat16_training: bool | None = None,
    format: str = "chat",
) -> Host:
    """Load a causal language model and its tokenizer as a `Host`.

    Args:
        model: A Hugging Face id or a folder, with safetensors weights.
        revision: A branch, tag or commit on the hub.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA when it is present.
        dtype: The name of a torch dtype, such as "bfloat16". By default float32, or the
            checkpoint's own if that is over 2 GiB.
        attention: transformers' `attn_implementation`, such as "eager". None uses its default.
        tuned: Use the fast path if it supports the model.
        batch_size: The most questions in one batch.
        bfloat16_training: As for `Host`.
        format: Likewise.

    Example:
        >>> model.save_pretrained("tiny")
        >>> _ = tokenizer.save_pretrained("tiny")
        >>> load_host("tiny", device="cpu").depth
        4
    """
    target = pick_device(device)
    try:
        large = is_large(model, revision)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            model,
            revision=revision,
            dtype=dtype or ("auto" if large else "float32"),
            device_map={"": target},
            attn_implementation=attention,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # on CUDA, transformers would otherwise download code to run
            output_loading_info=True,
        )
    except Exception as error:  # transformers, the hub client and safetensors each have their own
        raise InputError(
            f"cannot load model {model!r} ({brief(error)}); give the Hugging Face id or the folder "
            "of a causal language model with safetensors weights"
        ) from error
    network, report = loaded
    no_tokenizer = InputError(f"model {model!r} has no tokenizer that loads; save one beside it")
    try:
        tokenizer = AutoTokenizer.from_pretrained(model, revision=revision, trust_remote_code=False)
    except Exception as error:
        raise no_tokenizer from error
    # transformers does not fail on these: it makes up random weights or an empty tokenizer.
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"model {model!r} lacks {len(missing)} weights, such as {missing[0]}")
    if tokenizer is None or not tokenizer.encode("a", add_special_tokens=False):
        raise no_tokenizer
    if linear.needs_widening(network):  # nobody else holds this model, so the plain path gains too
        linear.accelerate(network.requires_grad_(False))
    return Host(
        network,
        tokenizer,
        tuned=tuned,
        batch_size=batch_size,
        bfloat16_training=bfloat16_training,
        format=format,
    )


def is_large(model: str, revision: str | None) -> bool:
    return _checkpoint_bytes(model, revision) > LARGE_BYTES


def _checkpoint_bytes(model: str, revision: str | None, *, adapted: bool = False) -> int:
    """Its safetensors' size. Without any, transformers would load or request a conversion."""
    quietly: dict[str, Any] = {"revision": revision, "_raise_exceptions_for_missing_entries": False}
    if whole := cached_file(model, SAFE_WEIGHTS_NAME, **quietly):
        return Path(whole).stat().st_size
    if index := cached_file(model, SAFE_WEIGHTS_INDEX_NAME, **quietly):
        return int(json.loads(Path(index).read_bytes())["metadata"].get("total_size", 0))
    if not adapted and (adapter := cached_file(model, ADAPTER_CONFIG_NAME, **quietly)):
        base = json.loads(Path(adapter).read_bytes())["base_model_name_or_path"]
        return _checkpoint_bytes(base, None, adapted=True)
    raise OSError(f"{model} has no {SAFE_WEIGHTS_NAME}")


def revision_of(model: str, revision: str | None = None) -> str | None:
    """The hub commit that a loaded model came from. A folder has none."""
    if Path(model).is_dir():
        return None
    return Path(
        snapshot_download(
            model, revision=revision, allow_patterns="config.json", local_files_only=True
        )
    ).name
