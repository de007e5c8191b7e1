import json
from types import SimpleNamespace

import pytest
import torch

import memrig
from memrig import InputError
from memrig.conformance import tiny_host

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

    with memrig.attach(host.model, host.chat.tokenizer, "addressed", rehearsals=8) as memory:
        memory.write(FACTS)
        assert scores(memory) == (1, 1)
        memory.gate = 0
        assert scores(memory) == (pytest.approx(1 / 3), 0)


def request(*arguments):
    return SimpleNamespace(args=arguments)


@pytest.fixture
def base():
    from memrig_harness.lm_eval import MemoryLM

    host = tiny_host(template=False, max_position_embeddings=96)
    return MemoryLM(memrig.Memory(host, "none"))


def test_a_base_model_scores_as_under_lm_evals_own_model(base):
    from lm_eval.models.huggingface import HFLM

    host = base.memory.host
    theirs = HFLM(host.model, tokenizer=host.chat.tokenizer, max_length=96)
    context = "Question: One?\nAnswer: 1\n\nQuestion: Two?\nAnswer:"
    for options in ({"until": ["K", "7"], "max_tokens": 30}, {"until": [], "max_gen_toks": 9}):
        asked = [request(context, options)]
        assert base.generate_until(asked) == theirs.generate_until(asked)
    replies = " 2", "2", "\n2", " 2\n\n#### 2"
    asked = [request(each + context, reply) for each in ("", "Count.\n\n") for reply in replies]
    ours, wanted = ([score for score, _ in each.loglikelihood(asked)] for each in (base, theirs))
    assert ours == pytest.approx(wanted, 1e-4)


def test_only_the_tasks_own_stops_end_a_reply():
    from memrig_harness.lm_eval import MemoryLM

    class Sums(memrig.Plugin):
        attach = memrig.hookimpl(lambda self: [memrig.LogitsSite()])
        address = memrig.hookimpl(lambda self: memrig.Address())
        write = detach = memrig.hookimpl(lambda self: None)

        @memrig.hookimpl
        def read(self, query):
            tokens = memrig.next_tokens(query, [text])[..., None].clamp(min=0)
            return memrig.Reading(torch.zeros_like(query.scores).scatter(-1, tokens, 100.0))

    host = tiny_host(template=False)
    text = host.chat.literal(" 3 + 4\n\n#### 7\nQ: more")
    asked = [request("Sum?", {"until": ["Q:"]})]
    assert MemoryLM(memrig.Memory(host, Sums)).generate_until(asked) == ["3 + 4\n\n#### 7\n"]


def test_a_temperature_samples_and_what_cannot_be_followed_is_refused(base):
    def said(**options):
        torch.manual_seed(0)
        return base.generate_until([request("Why?", {"max_tokens": 6} | options)] * 4)

    assert len(set(said(temperature=1))) > 1
    assert said(temperature=1) == said(temperature=1, top_p=None)
    assert said(temperature=1, top_k=1) == said(temperature=1, do_sample=False) == said()
    with pytest.raises(InputError, match="num_beams"):
        said(num_beams=4)


def test_a_long_context_is_cut_on_the_left(base):
    ending = "so it goes on " * 8
    for method, rest in ((base.generate_until, {"max_tokens": 4}), (base.loglikelihood, " yes")):
        first, second, other = (
            method([request(each, rest)])
            for each in ("A" + ending, "B" * 99 + ending, ending + "!")
        )
        assert first == second
    assert second != other


@pytest.mark.parametrize("mechanism", ["goal4", "bm25", "replay"])
def test_perplexity_is_lm_evals_own_until_the_memory_is_read(host, mechanism):
    from lm_eval.models.huggingface import HFLM

    from memrig_harness.lm_eval import MemoryLM

    texts = [request("The river of Orvane runs past Pell, and on to the sea. " * 2), request("Hm")]
    tokenizer = host.chat.tokenizer
    theirs = HFLM(host.model, tokenizer=tokenizer, max_length=80, device="cpu")
    expected = theirs.loglikelihood_rolling(texts, disable_tqdm=True)
    with memrig.attach(host.model, tokenizer, mechanism) as memory:
        memory.write(FACTS)
        ours = MemoryLM(memory, max_length=80)
        assert ours.loglikelihood_rolling(texts)[0] != pytest.approx(expected[0], abs=0.01)
        memory.gate = 0
        assert ours.loglikelihood_rolling(texts) == pytest.approx(expected, abs=0.01)
        assert ours.loglikelihood_rolling([request("")]) == [0]
