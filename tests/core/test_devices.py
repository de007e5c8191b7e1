"""An accelerator, played by tensors that have no data: reading one, or mixing devices, fails."""

from types import SimpleNamespace

import attrs
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from memrig import Host, InputError, Memory, load_host
from memrig.conformance import tiny_host
from memrig.engine.tuned import TunedPath

QUESTIONS = ["Hi", "What is the river of Orvane?", "Why?", "What is the river of Pell?"]


class Waits(TorchFunctionMode):
    """Counts the calls that would wait for a GPU. Its first row ends at every third token."""

    def __init__(self, end):
        super().__init__()
        self.count, self.tokens, self.end = 0, 0, end

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, first = keywords or {}, arguments[0] if arguments else None
        on_device = isinstance(first, Tensor) and first.is_meta
        if on_device and function is Tensor.tolist:
            self.count, self.tokens = self.count + 1, self.tokens + 1
            return [[65 if b or self.tokens % 3 else self.end, 1.0] for b in range(len(first))]
        if on_device and function is Tensor.to and "cpu" in arguments[1:]:
            self.count += not keywords.get("non_blocking")
            return torch.zeros(first.shape, dtype=first.dtype)
        sent = function is torch.tensor and str(keywords.get("device")) == "meta"
        self.count += sent or (on_device and function is Tensor.new_tensor)
        return function(*arguments, **keywords)


@pytest.mark.parametrize("trace", [False, True])
@pytest.mark.parametrize("mechanism", ["none", "kv_anticollapse", "goal4"])
@pytest.mark.parametrize(("family", "shape"), [("llama", {}), ("mistral", {"sliding_window": 9})])
def test_decoding_waits_for_the_device_once_a_token(family, shape, mechanism, trace):
    memory = Memory(tiny_host(family, **shape), mechanism)
    if hasattr(memory.plugin, "module"):
        memory.plugin.module.to("meta")
    path = TunedPath(tiny_host(family, **shape).model.to("meta"))
    runner, counts = attrs.evolve(memory.runner, path=path), []
    for tokens in (2, 9):
        with Waits(memory.host.chat.end) as waits:
            replies = runner.generate(QUESTIONS, tokens, trace=trace)
        counts.append(waits.count)
    assert len({len(reply.tokens) for reply in replies}) > 2  # rows did leave
    assert counts[1] - counts[0] == 9 - 2


@pytest.mark.parametrize(
    ("devices", "cause"), [(["mps"], "not mps"), (["cuda:0", "cuda:1"], "split between cuda:0")]
)
def test_other_placements_are_refused(devices, cause):
    weights = {name: SimpleNamespace(device=torch.device(name), is_meta=False) for name in devices}
    model = SimpleNamespace(named_parameters=weights.items, parameters=weights.values)
    with pytest.raises(InputError, match=cause):
        Host(model, None)


def test_mps_is_refused_before_anything_is_loaded():
    with pytest.raises(InputError, match="mps"):
        load_host("nowhere", device="mps")
