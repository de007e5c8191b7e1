from typing import Literal

from attrs import frozen
from attrs.validators import ge, gt, le

from memrig import setting

LEAN = {"sub_keys": 64, "query_size": 64, "top_k": 16}
FAT = {"sub_keys": 256, "query_size": 128, "top_k": 32}
MAX_SUB_KEYS = 1024


@frozen
class PkmSettings:
    layer: int | None = setting(None, "Read at this layer's MLP, from 0. Unset: 4/5 of the way up")
    replace: bool = setting(False, "Take the MLP's place, instead of adding to it")
    codebook: Literal["learned", "icosian", "e8"] = setting("learned", "learned, icosian or e8")
    sub_keys: int | None = setting(
        None, "S, for an S x S table. Unset: 64, or the codebook's", ge(1), le(MAX_SUB_KEYS)
    )
    query_size: int | None = setting(None, "Both halves. Unset: 64, or the codebook's", ge(2))
    heads: int = setting(4, "Queries for each token. They share the table", ge(1))
    top_k: int = setting(LEAN["top_k"], "Rows that each head selects", ge(1))
    mix: Literal["softmax", "rank", "hard"] = setting(
        "softmax", "softmax, rank (weights 1/rank) or hard (the best row)"
    )
    integer: bool = setting(False, "Serve the int8 export. Needs the rank or hard mix")

    epochs: int = setting(20, "Passes over the training examples", ge(1))
    learning_rate: float = setting(1e-3, "AdamW's learning rate, for queries and keys", gt(0))
    table_learning_rate: float = setting(0.5, "SparseAdam's learning rate, for the table", gt(0))
    batch_size: int = setting(8, "Examples in a training step", ge(1))
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))

    def __attrs_post_init__(self) -> None:
        if self.integer and self.mix == "softmax":
            raise ValueError("'integer' needs mix=rank or mix=hard: a softmax has no integer form")
        if self.query_size and self.query_size % 2:
            raise ValueError(f"'query_size' is split in two, so it must be even: {self.query_size}")
