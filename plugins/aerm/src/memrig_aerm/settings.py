from typing import Literal

from attrs import frozen
from attrs.validators import ge

from memrig import ABSTENTION, InputError, setting


@frozen
class HeadsSettings:
    tag_layer: int | None = setting(None, "The heads read this layer, from 0. Unset: half way up")
    read_layer: int | None = setting(None, "The reading enters after this one. Unset: 4/5 up")
    head_width: int = setting(128, "Width of the heads' layers", ge(1))


@frozen
class StoreSettings(HeadsSettings):
    read: Literal["trigger", "always"] = setting(
        "trigger", "trigger: read the register that the trigger head asks for. always: read both"
    )
    abstain: Literal["familiar", "always"] = setting(
        "familiar", f'Say "{ABSTENTION}" only if the entity or relation is familiar, or always'
    )
    integer: bool = setting(False, "Form addresses with the heads' int8 export")

    prose: Literal["masked", "other"] = setting(
        "masked", "The heads' loss on plain prose: masked, or with every word tagged as other"
    )
    corpus: int = setting(8000, "Generated texts that the heads learn from", ge(8))
    head_epochs: int = setting(8, "Passes over them", ge(1))
    rehearsals: int = setting(1200, "Generated questions that the reader learns from", ge(8))
    shared_seed: int = setting(0, "Seeds the heads and the reader, which all runs share", ge(0))


@frozen
class AermSettings(StoreSettings):
    capacity: int = setting(2**20, "Hashed slots, beside a stash of 8", ge(1))


@frozen
class PrimeRouteSettings(StoreSettings):
    policy: Literal["tagged", "sieve"] = setting(
        "sieve", "tagged: only tagged words are atoms. sieve: so are those of any written key"
    )


def layers(settings: HeadsSettings, depth: int) -> tuple[int, int]:
    """The tag layer and the read layer."""
    tag = depth // 2 if settings.tag_layer is None else settings.tag_layer
    read = 4 * depth // 5 if settings.read_layer is None else settings.read_layer
    if tag >= read:
        raise InputError(f"tag_layer ({tag}) must be below read_layer ({read})")
    return tag, read
