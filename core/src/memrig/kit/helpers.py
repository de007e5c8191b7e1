"""Pretrained models that help a memory to find records. A plugin that uses them needs
sentence-transformers."""

import threading
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from memrig.engine import linear
from memrig.errors import InputError, brief

Vectors = NDArray[np.float32]
_LOCK = threading.Lock()
"""Memories on different models share a helper, and its tokenizer serves one thread at a time."""


@cache
def load_helper(role: str, name: str, device: str) -> Any:
    import sentence_transformers  # it takes seconds to import
    from transformers import PreTrainedModel

    kind: Any = sentence_transformers.SentenceTransformer
    kind = sentence_transformers.CrossEncoder if role == "judge" else kind
    try:
        with torch.inference_mode(False):
            options = {"use_safetensors": True, "use_kernels": False, "dtype": torch.float32}
            helper = kind(name, device=device, trust_remote_code=False, model_kwargs=options)
    except Exception as error:  # the hub client, transformers and safetensors each have their own
        raise InputError(
            f"cannot load the {role} {name!r} ({brief(error)}); give the Hugging Face id or the "
            f"folder of a sentence-transformers {kind.__name__} with safetensors weights"
        ) from error
    model = next((m for m in helper.modules() if isinstance(m, PreTrainedModel)), None)
    if role == "judge":
        architectures = "".join(model.config.architectures or ()) if model else ""
        if helper.num_labels != 1 or "SequenceClassification" not in architectures:
            raise InputError(f"the judge {name!r} must be a cross-encoder that gives one score")
    if model and linear.is_supported(model):
        linear.accelerate(model)
    return helper


class _Helper:
    role: ClassVar[str]

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self.model = name, load_helper(self.role, name, device)

    @property
    def size(self) -> dict[str, int]:
        """Its name and its number of parameters, as the `helpers` hook returns them."""
        return {self.name: sum(parameter.numel() for parameter in self.model.parameters())}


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


class Judge(_Helper):
    """A cross-encoder that says whether a statement answers a question.

    Args:
        name: The Hugging Face id or the folder of a cross-encoder that gives one score.
        device: Where it runs.

    Example:
        >>> statements = ["The river of Orvane is Tull.", "The anthem of Orvane is Ebb."]
        >>> river, anthem = Judge(Judge.DEFAULT).logits("What river has Orvane?", statements)
        >>> river > anthem
        True
    """

    role, DEFAULT = "judge", "cross-encoder/qnli-electra-base"

    def logits(self, question: str, statements: Sequence[str]) -> list[float]:
        """Above 0 for yes."""
        pairs = [(question, statement) for statement in statements]
        with _LOCK:
            logits = self.model.predict(
                pairs, activation_fn=torch.nn.Identity(), show_progress_bar=False
            )
        return [float(logit) for logit in logits]
