import math

import pytest
import torch

from memrig import Memory, SlotUse
from memrig.conformance import as_pytest, tiny_host
from memrig.conformance.tiny import RECORDS
from memrig_kv_anticollapse.early_stop import check_collapse, is_collapsed
from memrig_kv_anticollapse.module import SlotMemory, concentration
from memrig_kv_anticollapse.protocol import default_layer
from memrig_kv_anticollapse.settings import Goal5Settings, KvSettings

test_kv_anticollapse_conforms = as_pytest("kv_anticollapse")
test_goal5_conforms = as_pytest("goal5")


@pytest.mark.parametrize("settings", [KvSettings(), Goal5Settings()])
def test_the_parameter_budget_at_hidden_size_1024(settings):
    assert sum(each.numel() for each in SlotMemory(1024, settings, 0).parameters()) == 739_456


def test_the_default_layer_is_18_where_there_is_one_above_it():
    assert [default_layer(depth) for depth in (30, 28, 20, 19, 12, 1)] == [18, 18, 18, 11, 7, 0]


@pytest.mark.parametrize(("settings", "learns"), [(KvSettings(), True), (Goal5Settings(), False)])
def test_only_a_nonzero_readout_gives_the_keys_a_first_gradient(settings, learns):
    module = SlotMemory(32, settings, 0)
    module.read(module.address(torch.eye(32), 1.0)).sum().backward()
    assert bool(module.keys.grad.any()) is learns


def test_the_penalty_is_on_the_batch_and_never_on_a_single_query():
    sharp = torch.eye(128)
    assert concentration(sharp[:16], 16) == pytest.approx(0, abs=1e-6)
    assert concentration(sharp[:4], 16) == pytest.approx(0, abs=1e-6)
    assert concentration(sharp[[3] * 16], 16) == pytest.approx(math.log(16))


def test_whitening_separates_states_that_are_nearly_parallel():
    generator = torch.Generator().manual_seed(0)
    states = 200 + torch.randn(48, 32, generator=generator)
    module = SlotMemory(32, KvSettings(), 0)
    module.norm = torch.nn.Identity()
    assert is_collapsed(SlotUse.of(module.address(states, 0.1).argmax(-1).tolist()))
    module.calibrate(states)
    assert SlotUse.of(module.address(states, 0.1).argmax(-1).tolist()).distinct > 24


def test_one_example_is_not_whitened_into_noise():
    module = SlotMemory(32, KvSettings(), 0)
    module.calibrate(torch.ones(1, 32))
    assert torch.equal(module.whitener, torch.eye(32))


def test_a_second_write_keeps_the_first_whitening_and_ends_at_the_final_temperature(host):
    with Memory(host, "kv_anticollapse", {"epochs": 2}) as memory:
        memory.write(RECORDS[:2])
        whitener = memory.plugin.module.whitener.clone()
        memory.write(RECORDS[2:])
        assert torch.equal(memory.plugin.module.whitener, whitener)
        assert memory.plugin.module.temperature == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("epoch", "earlier", "now", "stop"),
    [
        (6, (1, 100), (1, 100), False),
        (12, (1, 100), (1, 100), True),
        (12, (9, 85), (9, 90), True),
        (12, (1, 100), (2, 60), False),
        (12, (9, 50), (3, 80), False),
        (18, (9, 50), (2, 50), True),
    ],
)
def test_the_early_stop_gate(epoch, earlier, now, stop):
    before = check_collapse(epoch - 2, SlotUse(*earlier, 100), None, may_stop=True)
    assert check_collapse(epoch, SlotUse(*now, 100), before, may_stop=True).stop is stop


@pytest.mark.parametrize(("mechanism", "epochs"), [("kv_anticollapse", 12), ("goal5", 14)])
def test_a_collapsed_run_is_stopped_and_recorded_unless_it_is_the_reference(run, mechanism, epochs):
    done = run(
        mechanism, "--limit", 2, "--panels", "addressing", "--set", "slots=1", "--set", "epochs=14"
    )
    details = done.results["details"]
    assert (done.status, len(details["training"])) == (0, epochs)
    assert details["mechanism"]["early_stop"][-1]["stop"] is (epochs == 12)
    assert done.results["outcome"]["findings"]["addressing"]["code"] == "collapsed"
    assert ("stopped early" in done.out) is (epochs == 12)


def test_it_learns_facts_on_a_tiny_model():
    host, records = tiny_host(initializer_range=0.3), RECORDS[1:3]
    with Memory(host, "kv_anticollapse", {"epochs": 150, "learning_rate": 0.01}) as memory:
        memory.write(records)
        examples = [record.examples[0] for record in records]
        replies = memory.generate([example.question for example in examples])
    assert [reply.text for reply in replies] == [example.reply for example in examples]
