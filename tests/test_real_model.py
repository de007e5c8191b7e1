import json

import pytest

from memrig import Memory, load_host
from memrig_harness.settings import RunConfig
from memrig_harness.worlds.admin import contexts


@pytest.mark.real_model
def test_the_default_model_learns_a_few_facts(harness, tmp_path):
    done = harness(
        *("run", "--mechanism", "kv_anticollapse", "--seed", 1, "--limit", 4, "--out", "run"),
        *("--panels", "recall,interference", "--set", "max_new_tokens=12", "--set", "batch_size=6"),
    )
    assert done.status == 0, done.err
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    values = {name: metric["value"] for name, metric in results["metrics"].items()}
    assert (values["bare_recall"], values["recall"]) == (0, 1)
    assert values["bare_control"] >= 0.5
    assert len(results["environment"]["model_revision"]) == 40


@pytest.mark.real_model
def test_the_default_model_recalls_a_record_until_replay_forgets_it():
    context = next(contexts(1, "test"))
    probe = context.target[0]
    with Memory(load_host(RunConfig().model), "replay") as memory:
        memory.write(context.records)
        assert probe.answer in memory.generate([probe.question], max_new_tokens=24)[0].text
        memory.forget(probe.records)
        assert probe.answer not in memory.generate([probe.question], max_new_tokens=24)[0].text
        assert memory.certificate()["passed"]
