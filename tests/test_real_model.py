import json

import pytest
import torch


@pytest.mark.real_model
def test_the_default_model_learns_a_few_facts(harness, tmp_path):
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        done = harness(
            *("run", "--mechanism", "kv_anticollapse", "--seed", 1, "--limit", 4, "--out", "run"),
            *(
                "--panels",
                "recall,interference",
                "--set",
                "max_new_tokens=12",
                "--set",
                "batch_size=6",
            ),
        )
    finally:
        torch.set_num_threads(threads)
    assert done.status == 0, done.err
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    values = {name: metric["value"] for name, metric in results["metrics"].items()}
    assert (values["bare_recall"], values["recall"]) == (0, 1)
    assert values["bare_control"] >= 0.5
    assert len(results["environment"]["model_revision"]) == 40
