"""Pretrained models that help a memory to find records. The encoder needs sentence-transformers."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedModel,
)

from memrig.engine import linear
from memrig.errors import InputError, brief

Vectors = NDArray[np.float32]
LONGEST = 512
"""The most tokens that a classifier reads."""
_ADAPTER = ".safetensors"
_SAFE: dict[str, Any] = {"use_safetensors": True, "use_kernels": False, "dtype": torch.float32}
_LOCK = threading.Lock()
"""Memories on different models share a helper, and its tokenizer serves one thread at a time."""


@cache
def load_helper(role: str, name: str, device: str) -> Any:
    try:
        with torch.inference_mode(False):
            return _encoder(name, device) if role == "encoder" else _Network(name, device)
    except Exception as error:  # the hub client, transformers and safetensors each have their own
        kind = "sentence-transformers model" if role == "encoder" else "sequence classifier"
        raise InputError(
            f"cannot load the {role} {name!r} ({brief(error)}); give the Hugging Face id or the "
            f"folder of a {kind} with safetensors weights"
        ) from error


def _encoder(name: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer  # it takes seconds to import

    encoder = SentenceTransformer(
        name, device=device, trust_remote_code=False, model_kwargs={**_SAFE}
    )
    model = next((m for m in encoder.modules() if isinstance(m, PreTrainedModel)), None)
    if model and linear.is_supported(model):
        linear.accelerate(model)
    return encoder


class _Network(nn.Module):
    """A sequence classifier and its tokenizer."""

    def __init__(self, name: str, device: str) -> None:
        super().__init__()
        adapter = {}
        if name.endswith(_ADAPTER):
            with safe_open(name, "pt") as file:
                name, adapter = file.metadata()["base"], load_file(name)
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if "SequenceClassification" not in "".join(config.architectures or ()):
            raise ValueError("it has no classifier's head")
        self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self.model = AutoModelForSequenceClassification.from_pretrained(
            name, trust_remote_code=False, **_SAFE
        ).requires_grad_(False)
        if adapter:
            _merge(self.model, adapter)
        if linear.is_supported(self.model.to(device)):
            linear.accelerate(self.model)

    def forward(self, *texts: list[str]) -> Tensor:
        logits: Tensor = self.model(**self._inputs(*texts)).logits
        return logits.cpu()

    def by_token(self, first: str, second: str) -> tuple[Tensor, list[range]]:
        inputs = self._inputs([first], [second])
        (states,) = self.model(**inputs, output_hidden_states=True).hidden_states[-1]
        tokens = zip(inputs[0].sequence_ids, inputs[0].offsets, strict=True)
        spans = [range(*offsets) if text == 1 else range(0) for text, offsets in tokens]
        return self.model.classifier(states).cpu(), spans

    def _inputs(self, *texts: list[str]) -> Any:
        return self.tokenizer(
            *texts, padding=True, truncation=True, max_length=LONGEST, return_tensors="pt"
        ).to(self.model.device)


def _merge(model: Any, adapter: Mapping[str, Tensor]) -> None:
    """An adapter has a head of its own, and a low-rank change to each of some weights."""
    if not torch.allclose(model.classifier.weight, adapter["base_head"]):
        raise ValueError(f"{model.name_or_path} is not as it was when the adapter was trained")
    for name, module in model.named_modules():
        if f"{name}.up" in adapter:
            change = adapter[f"{name}.up"].float() @ adapter[f"{name}.down"].float()
            module.weight.data = module.weight + change
    model.classifier.weight.data, model.classifier.bias.data = adapter["head"], adapter["bias"]


class _Helper:
    role: ClassVar[str]

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self.model = name, load_helper(self.role, name, device)

    @property
    def size(self) -> dict[str, int]:
        """Its name and its number of parameters, as the `helpers` hook returns them."""
        name = f"built-in {Path(self.name).stem}" if self.name.endswith(_ADAPTER) else self.name
        return {name: sum(parameter.numel() for parameter in self.model.parameters())}


class Encoder(_Helper):
    """A sentence encoder, with the vectors of the texts that a memory holds.

    Args:
        name: The Hugging Face id or the folder of a sentence-transformers model.
        device: Where it runs.

    Example:
        >>> encoder = Encoder(Encoder.DEFAULT)
        >>> river, stream, anthem = encoder.encode(["Which river?", "What river?", "An anthem"])
        >>> bool(river @ stream > river @ anthem)
        True
    """

    role, DEFAULT = "encoder", "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self, name: str, device: str = "cpu") -> None:
        super().__init__(name, device)
        self.kept: dict[str, Vectors] = {}

    def encode(self, texts: Sequence[str]) -> Vectors:
        """[N, E], each of length 1."""
        with _LOCK:
            vectors: Vectors = self.model.encode(
                list(texts), normalize_embeddings=True, show_progress_bar=False
            )
        return vectors

    def keep(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self.kept]:
            self.kept.update(zip(new, self.encode(new), strict=True))

    def stored(self, texts: Sequence[str]) -> Vectors:
        """As `encode`, but each text only once until `kept` is cleared."""
        self.keep(texts)
        return np.stack([self.kept[text] for text in texts])


class Classifier(_Helper):
    """A model that scores a text, or a pair of texts.

    Args:
        name: The Hugging Face id or the folder of a sequence classifier, or an adapter that
            benchmarks/train_helpers.py wrote.
        device: Where it runs.
        outputs: How many scores it must give.

    Example:
        >>> Classifier(str(Judge.ADAPTER)).scores(["Who?", "Where?"], ["Ada.", "Oslo."]).shape
        torch.Size([2, 1])
    """

    role = "classifier"

    def __init__(self, name: str, device: str = "cpu", outputs: int = 1) -> None:
        super().__init__(name, device)
        if (given := self.scores([""]).shape[1]) != outputs:
            raise InputError(f"the {self.role} {name!r} gives {given} scores, and not {outputs}")

    def scores(self, texts: Sequence[str], seconds: Sequence[str] = ()) -> Tensor:
        """[N, outputs] logits. With `seconds`, of each text paired with one of them."""
        with _LOCK:
            logits: Tensor = self.model(*(list(part) for part in (texts, seconds) if part))
        return logits

    def token_scores(self, first: str, second: str) -> tuple[Tensor, list[range]]:
        """[T, outputs] logits for a pair's tokens, and each one's characters in the second text."""
        with _LOCK:
            scored: tuple[Tensor, list[range]] = self.model.by_token(first, second)
        return scored


class Judge(Classifier):
    """A cross-encoder that says whether a statement answers a question.

    Args:
        name: The Hugging Face id or the folder of a cross-encoder that gives one score, or
            "built-in": a small one that was trained on short facts.
        device: Where it runs.

    Example:
        >>> statements = ["The river of Orvane is Tull.", "The anthem of Orvane is Ebb."]
        >>> river, anthem = Judge(Judge.DEFAULT).logits("What river has Orvane?", statements)
        >>> river > anthem
        True
    """

    role, DEFAULT, BUILT_IN = "judge", "cross-encoder/qnli-electra-base", "built-in"
    ADAPTER = Path(__file__).with_name("judge.safetensors")

    def __init__(self, name: str, device: str = "cpu") -> None:
        super().__init__(str(self.ADAPTER) if name == self.BUILT_IN else name, device)

    def logits(self, question: str, statements: Sequence[str]) -> list[float]:
        """Above 0 for yes."""
        if not statements:
            return []
        return self.scores([question] * len(statements), statements)[:, 0].tolist()
