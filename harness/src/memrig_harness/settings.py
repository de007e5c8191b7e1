"""The settings of a run. A field here is a key of `--set` and `--config`, and is recorded."""

from typing import Literal

import attrs
from attrs.validators import ge, lt, min_len

from memrig import setting
from memrig.spec.keys import Repeats

DEFAULT_PANELS = (
    *("addressing", "recall", "composition", "understanding", "interference", "detachability"),
    *("attribution", "export", "cost", "reasoning", "gate_sweep"),
)


@attrs.frozen
class RunConfig:
    model: str = setting("HuggingFaceTB/SmolLM2-135M-Instruct", "Hugging Face id, or a folder")
    revision: str | None = setting(None, "Branch, tag or commit of the model")
    world: str = setting("default", "The facts to write and ask about: a name, or a file")
    reader: str | None = setting(None, "The file's layout. Unset: recognised by its fields")
    encoding: str | None = setting(None, "The file's. Unset: UTF-8, UTF-16 or Windows-1252")
    columns: dict[str, str] | None = setting(None, "The file's own field names: theirs=ours,…")
    repeats: Repeats | None = setting(None, "Two values for a key: update, or keep both")
    limit: int | None = setting(None, "Write only the first N records", ge(1))
    offset: int = setting(0, "Skip a file's first N records", ge(0))
    shuffle: bool = setting(False, "Write a file's records in an order that the seed draws")
    unedited: bool = setting(False, "Write the unedited hops of a file's chains too")
    write_size: int | None = setting(None, "Records in each write. Unset: all in one", ge(1))
    format: Literal["chat", "raw"] = setting("chat", "raw continues each prompt as plain text")
    sample: int = setting(64, "Questions from a file's set for secondary figures. 0: all", ge(0))
    panels: tuple[str, ...] = setting(DEFAULT_PANELS, "What to measure, or all", min_len(1))
    seed: int = setting(1337, "Seeds the world, the memory and the resampling", ge(0), lt(2**32))
    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    dtype: Literal["float32", "bfloat16", "float16"] | None = setting(
        None, "The model's precision. Unset: float32, or a checkpoint's own if that is over 2 GiB"
    )
    bfloat16_training: bool | None = setting(
        None, "Train through a float32 model in bfloat16. Unset: where the processor has it"
    )
    attention: Literal["sdpa", "eager"] | None = setting(None, "Unset: the model's own choice")
    tuned: bool = setting(True, "Take the tuned path where it serves the model")
    eval_batch_size: int = setting(128, "The most questions decoded together", ge(1))
    max_new_tokens: int | None = setting(
        None, "The cap on each reply. Unset: 48, or more for a file with long answers", ge(1)
    )
    checkpoints: tuple[int, ...] = setting((), "Epochs after which the memory is saved too")
    protocol: bool = setting(False, "Apply GOAL_6's check of the bare model, and write its files")
