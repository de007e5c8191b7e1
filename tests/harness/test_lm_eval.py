import json

import pytest

import memrig
from memrig import InputError

lm_eval = pytest.importorskip("lm_eval")

FACTS = [("Orvane", "river", "Tull"), ("Pell", "anthem", "Low Tide"), ("Skel", "flag", "Red")]
TASK = """
task: {name}
dataset_path: json
dataset_kwargs: {{data_files: {{test: facts.jsonl}}, cache_dir: datasets}}
test_split: test
doc_to_text: question
"""
CHOICE = """
output_type: multiple_choice
doc_to_choice: choices
doc_to_target: label
metric_list: [{metric: acc}]
"""
FREE = """
output_type: generate_until
doc_to_target: answer
generation_kwargs: {until: ["."], max_gen_toks: 12}
metric_list: [{metric: exact_match}]
"""


def test_a_local_task_is_scored_with_the_memory_and_without(host, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    from lm_eval.tasks import TaskManager

    from memrig_harness.lm_eval import MemoryLM

    choices = [value for _, _, value in FACTS]
    rows = [
        {"question": f"What is the {r} of {s}?", "answer": o, "choices": choices, "label": n}
        for n, (s, r, o) in enumerate(FACTS)
    ]
    (tmp_path / "facts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, body in {"choice": CHOICE, "free": FREE}.items():
        (tmp_path / f"{name}.yaml").write_text(TASK.format(name=name) + body)
    tasks = TaskManager(include_path=str(tmp_path), include_defaults=False)

    def scores(memory):
        found = lm_eval.simple_evaluate(
            MemoryLM(memory), tasks=["choice", "free"], task_manager=tasks, bootstrap_iters=0
        )["results"]
        return found["choice"]["acc,none"], found["free"]["exact_match,none"]

    with memrig.attach(
        host.model, host.chat.tokenizer, "addressed", drills=8, rehearsals=8
    ) as memory:
        memory.write(FACTS)
        assert scores(memory) == (1, 1)
        memory.gate = 0
        assert scores(memory) == (pytest.approx(1 / 3), 0)
        with pytest.raises(InputError, match="perplexity"):
            MemoryLM(memory).loglikelihood_rolling([])
