from attrs import frozen
from attrs.validators import ge, le

from memrig import Encoder, Judge, setting

MAX_HOPS = 4


@frozen
class AddressedSettings:
    encoder: str = setting(Encoder.DEFAULT, "A sentence-transformers id, or a folder")
    ranker: str = setting(Judge.BUILT_IN, "A cross-encoder's id, or a folder. Empty: no ranker")
    judge: str = setting(Judge.DEFAULT, "The same, for where the ranker is in doubt")
    intents: str = setting(Judge.BUILT_IN, "A classifier of what a sentence wants")
    threshold: float = setting(0.0, "The log-odds that a record needs. Higher disturbs less")
    hops: int = setting(MAX_HOPS, "The longest chain of facts to follow", ge(1), le(MAX_HOPS))
    capacity: int | None = setting(None, "Hashed slots, and a stash of 8. Unset: no limit", ge(1))
    abstain: bool = setting(False, 'A stored subject\'s unknown fact gets "I do not know"')

    steer: bool = setting(True, "False puts every record in the prompt, and adds nothing else")
    extract: bool = setting(True, "The reader gives the words of a note that are asked for")
    layer: int | None = setting(None, "The reading enters after this layer. Unset: 9/10 up", ge(1))
    rehearsals: int = setting(224, "Generated examples that the reader learns from", ge(8))
    shared_seed: int = setting(0, "Seeds the reader and the calibration, which runs share", ge(0))

    def __attrs_post_init__(self) -> None:
        if self.abstain and not self.steer:
            raise ValueError("'abstain' needs the reader, which steer=false leaves out")
