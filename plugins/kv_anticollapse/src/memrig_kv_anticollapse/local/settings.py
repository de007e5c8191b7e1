from attrs import frozen
from attrs.validators import ge, gt, le

from memrig import setting


@frozen
class LocalSettings:
    key_layer: int | None = setting(None, "Keys are states after this layer. Unset: 1/5 up", ge(0))
    layer: int | None = setting(None, "Values enter after this layer. Unset: 9/10 up", ge(0))
    threshold: float = setting(0.3, "The weight of sub-keys that a question may miss", gt(0))
    hops: int = setting(3, "The longest chain of slots", ge(1), le(4))

    key_epochs: int = setting(10, "Passes that train the keys", ge(0))
    epochs: int = setting(2, "Passes that train the values", ge(0))
    learning_rate: float = setting(0.01, "AdamW's, for the values", gt(0))

    whiten: bool = setting(True, "Decorrelate the states that keys are made of")
    merge: bool = setting(True, "Let phrasings share a slot. False: one for each example")
    weigh: bool = setting(True, "Weigh a sub-key less the more slots have it")
