from typing import Literal

from attrs import frozen
from attrs.validators import ge, le

from memrig import setting

MAX_HOPS = 3


@frozen
class AddressedSettings:
    capacity: int | None = setting(None, "Hashed slots, and a stash of 8. Unset: no limit", ge(1))
    hops: int = setting(MAX_HOPS, "The longest chain of facts to follow", ge(1), le(MAX_HOPS))
    threshold: float = setting(-0.8, "The score that a wording needs. Higher disturbs less")
    relation: Literal["learned", "latest", "none"] = setting(
        "learned", "What picks the relation: the channel, the subject's latest fact, or nothing"
    )
    verbatim: bool = setting(True, "A question that was written with a record goes straight to it")
    interrupted: bool = setting(True, "A name of three words or more may have small words inside")
    labels: bool = setting(True, 'A prompt such as "The R of X is" needs the record\'s own words')
    volunteer: bool = setting(True, "State a fact when a prompt is about its subject, but open")
    in_reply: bool = setting(True, "Address the reply's own sentences too")
    integer: bool = setting(False, "Form addresses with the channel's integer form")

    layer: int | None = setting(None, "The reading enters after this layer. Unset: 4/5 up")
    steer: bool = setting(True, "Add the reading to the residual stream")
    insist: bool = setting(True, "Force the value's tokens at the logits too")

    drills: int = setting(48000, "Generated questions that the channel learns from", ge(8))
    rehearsals: int = setting(800, "Generated replies that the reader learns from", ge(8))
    shared_seed: int = setting(0, "Seeds the channel and the reader, which all runs share", ge(0))
