"""For each conformance check, a mechanism with the fault that it is there to find."""

import attrs
import torch

from memrig import Address, Footprint, Reading, Snapshot, hookimpl
from toys import Learned, Parrot, Stateful, TwoHop


class WrongArgument(Learned):
    @hookimpl
    def address(self, hidden_states):
        return Address()


class Misspelt(Learned):
    @hookimpl
    def forgett(self, ids):
        pass


class Undecorated(Learned):
    def read(self, address):
        return Reading()


class ReturnsNone(Learned):
    @hookimpl
    def address(self):
        return None


class WrongShape(Learned):
    @hookimpl
    def read(self, address):
        return Reading((address.weights @ self.weight)[:, -1:])


class Untyped(Learned):
    Settings = attrs.make_class("Settings", {"label": attrs.field(default="")})


class OwnConstructor(Learned):
    def __init__(self):
        pass


class TensorInDiagnostics(Learned):
    @hookimpl
    def diagnostics(self):
        return {"norm": self.weight.norm()}


class Thaws(Learned):
    @hookimpl
    def write(self):
        self.host.model.lm_head.requires_grad_(True)


class Borrows(Learned):
    @hookimpl
    def parameters(self):
        return [self.host.model.lm_head.weight[:4]]


class Disconnected(Learned):
    @hookimpl
    def read(self, address):
        return Reading(0 * address.weights @ self.weight)


class HooksTheModel(Learned):
    @hookimpl
    def write(self):
        self.handle = self.host.model.lm_head.register_forward_hook(lambda m, i, out: out + 1e-3)

    @hookimpl
    def detach(self):
        if hasattr(self, "handle"):
            self.handle.remove()


class LeavesItsHook(HooksTheModel):
    @hookimpl
    def detach(self):
        pass


class ReadsBehindTheHost(Learned):
    """Its readings are empty, so locality would take every reply for the bare model's."""

    @hookimpl
    def write(self):
        pass

    @hookimpl
    def read(self):
        def once(module, inputs, output):
            handle.remove()
            return output + 1

        handle = self.host.path.model.lm_head.register_forward_hook(once)
        return Reading()


class EditsWeights(Learned):
    """And puts them back, so only a look while it is attached can tell."""

    @hookimpl
    def write(self):
        self.host.model.model.norm.weight.data *= 2
        self.edited = True

    @hookimpl
    def detach(self):
        if hasattr(self, "edited"):
            self.host.model.model.norm.weight.data /= 2


class LearnsWhenRead(Learned):
    @hookimpl
    def read(self, address):
        if not torch.is_grad_enabled():
            self.weight *= 1.001
        return super().read(address)


class DropsItsCarry(Stateful):
    @hookimpl
    def address(self, query):
        return Address(weights=super().address(query).weights)


class LooksAhead(Learned):
    @hookimpl
    def address(self, query):
        return Address(weights=query.hidden.roll(-1, dims=1).tanh())


class MixesRows(Learned):
    @hookimpl
    def address(self, query):
        return Address(weights=(query.hidden - query.hidden.mean(0) / 2).tanh())


class CountsPadding(Learned):
    @hookimpl
    def address(self, query):
        return Address(weights=(query.hidden.cumsum(1) / 100).tanh())


class ReadsTheWholePrompt(Learned):
    """A shared prefix is then different for each row."""

    @hookimpl
    def address(self, query):
        last = (query.hidden * (query.step == 0)[..., None]).sum(1, keepdim=True)
        return Address(weights=torch.where(query.step[..., None] < 0, last, query.hidden).tanh())


class Unseeded(Learned):
    @hookimpl
    def write(self):
        self.weight.detach().normal_()


class SavesHalf(Learned):
    @hookimpl
    def state(self):
        return Snapshot({"weight": self.weight.half()})


class Hides(TwoHop):
    """It stops answering, and keeps the record."""

    hidden = ()

    @hookimpl
    def forget(self, ids):
        self.hidden = [record.text for record in self.records if record.id in ids]
        super().forget(ids)

    @hookimpl
    def state(self):
        return Snapshot(data=[super().state().data, self.hidden])


class AmendsAtTheEnd(Parrot):
    @hookimpl
    def amend(self, record):
        self.forget([record.id])
        self.write([record])


class GoesBadLate(Learned):
    """Sound on a scratch memory's few records, and not on the whole world."""

    @hookimpl
    def write(self, records):
        if len(records) > 2:
            self.host.model.model.norm.weight.data *= 2


class Boasts(Learned):
    @hookimpl
    def footprint(self):
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=True)


class SlipsOnce(Learned):
    """Selects one wrong slot in each row, and so could pass for one that meets near-ties."""

    @hookimpl
    def address(self, query):
        slots = query.tokens[:, -query.mask.shape[1] :, None].repeat(1, 1, 4) % 7
        slots[..., 0] += (query.step == 0) & (query.step[:, -1:] > 0)
        return Address(slots=slots, weights=torch.ones(slots.shape))

    @hookimpl
    def read(self, address):
        return Reading(self.weight[address.slots].sum(2))


FAULTS = [
    ("signatures", WrongArgument, "hidden_states.*match memrig.MemoryMechanism"),
    ("signatures", Misspelt, "unknown hook 'forgett'"),
    ("signatures", Undecorated, "no 'read' hook; define it under @hookimpl"),
    ("signatures", ReturnsNone, "return an Address"),
    ("signatures", WrongShape, "must be a tensor of shape"),
    ("signatures", Untyped, "type annotation"),
    ("signatures", OwnConstructor, "take `settings`"),
    ("signatures", TensorInDiagnostics, "diagnostics must fit JSON"),
    ("frozen", Thaws, "leave the model frozen"),
    ("frozen", Borrows, "clone what you take"),
    ("connected", Disconnected, "have read return what was written"),
    ("gate_zero", HooksTheModel, "only through sites"),
    ("detach", LeavesItsHook, "undo in detach"),
    ("base_unchanged", EditsWeights, "keep changes in the memory"),
    ("read_only", LearnsWhenRead, "change it only in write"),
    ("unread", ReadsBehindTheHost, "every reading was empty"),
    ("causal", DropsItsCarry, "return a carry"),
    ("causal", LooksAhead, "earlier positions only"),
    ("batch", MixesRows, "treat rows apart"),
    ("batch", CountsPadding, "skip padding"),
    ("causal", SlipsOnce, "earlier positions only"),
    ("paths", ReadsTheWholePrompt, "own past only"),
    ("seed", Unseeded, "from attach's seed"),
    ("save_load", SavesHalf, "state must return all"),
    ("forget", Hides, "remove every trace"),
    ("amend", AmendsAtTheEnd, "keep the order"),
    ("footprint", Boasts, "matrix_products is False, but a read calls"),
]
