"""A sentence encoder, with the vectors of the texts that a memory holds."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memrig import InputError

Vectors = NDArray[np.float32]


@cache
def load_encoder(name: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer  # it takes seconds to import

    try:
        return SentenceTransformer(
            name, device=device, trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except Exception as error:  # the hub client, transformers and safetensors each have their own
        cause = next(iter(str(error).splitlines()), type(error).__name__)[:160]
        raise InputError(
            f"cannot load the encoder {name!r} ({cause}); give the Hugging Face id or the folder "
            "of a sentence-transformers model with safetensors weights"
        ) from error


class Encoder:
    def __init__(self, name: str, device: str) -> None:
        self.model = load_encoder(name, device)
        self.kept: dict[str, Vectors] = {}

    def encode(self, texts: Sequence[str]) -> Vectors:
        """[N, E], each of length 1."""
        vectors: Vectors = self.model.encode(
            list(texts), normalize_embeddings=True, show_progress_bar=False
        )
        return vectors

    def keep(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self.kept]:
            self.kept.update(zip(new, self.encode(new), strict=True))

    def stored(self, texts: Sequence[str]) -> Vectors:
        """As `encode`, but each text only once in a memory's life."""
        self.keep(texts)
        return np.stack([self.kept[text] for text in texts])
