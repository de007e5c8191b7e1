"""The files that GOAL_6 asks for, rendered from a run's results and items."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from memrig.panels import Finding, Item
from memrig_harness.goal6.questions import answers
from memrig_harness.report import comparison, pairing
from memrig_harness.report.numbers import amount, counts
from memrig_harness.report.tables import TextTable, markdown, markdown_text
from memrig_harness.store.results import Results, as_json, fields_of

_CHURN = ("control", "bare_control", "interference", "textual_churn", "substantive_churn")
_METHOD = (
    "The default world is generated from the seed, in the shape of the protocol's: 48 facts in 24 "
    "two-hop chains, 144 training examples and 12 controls. Its words are memrig's own, and so are "
    "a fourth phrasing of each fact and a bank of 120 more controls, which are never trained. The "
    "settings below say which world this run took, and how much of it.",
    "The base model is frozen. A memory that learns does so by AdamW on the replies' tokens, with "
    "gradients clipped to norm 1; training_log.jsonl has each epoch.",
    "Scores come from greedy generation. A reply is right if it gives the answer and no rival, "
    "once any thinking trace is cut off. Brackets are 95% intervals.",
)


def deliverables(results: Results, items: Sequence[Item]) -> dict[str, str]:
    notes = results.details.mechanism.get("notes", {})
    settings = _listing("Setting", results.config.settings)
    checks = dict(results.outcome.checks)
    switching = {n: c for n, c in checks.items() if n in ("disabled", "reenabled", "final_detach")}
    pages: dict[str, tuple[str, Sequence[str | TextTable]]] = {
        "experiment_006_report.md": ("Experiment 006", _report(results)),
        "methods.md": (
            "Methods",
            [
                *_METHOD,
                _listing(
                    "Run setting", {**fields_of(results.config), "settings": "see architecture.md"}
                ),
                _listing("Environment", fields_of(results.environment)),
            ],
        ),
        "architecture.md": (
            "Architecture",
            [
                *notes.get("architecture", ["The mechanism gives no account of itself."]),
                f"It has {amount(results.cost.parameters)} trained parameters.",
                settings,
            ],
        ),
        "anti_collapse_recipe.md": (
            "The anti-collapse recipe",
            [
                *notes.get("recipe", ["The mechanism gives no account of its recipe."]),
                _metrics(results, "initial_logit_shift", "initial_kl"),
                *_decisions(results),
            ],
        ),
        "base_isolation_validation.md": (
            "Isolation and the base gate",
            [
                _checks({name: check for name, check in checks.items() if name not in switching}),
                _metrics(results, "bare_recall", "bare_composition", "bare_control"),
                f"The base weights' SHA-256 is {results.environment.model_fingerprint}.",
            ],
        ),
        "detachability_validation.md": (
            "Detachability",
            [
                _metrics(results, "recall", "recall_disabled", "recall_reenabled"),
                _checks(switching),
            ],
        ),
    }
    files = {name: _page(*page) for name, page in pages.items()}
    files["training_log.jsonl"] = "".join(as_json(e) + "\n" for e in results.details.training)
    return files | {name: as_json(data, 1) + "\n" for name, data in _data(results, items).items()}


def _data(results: Results, items: Sequence[Item]) -> dict[str, Any]:
    addressing = results.details.panels.get("addressing", {})
    traced = [item for item in items if item.panel == "reasoning"]
    asked = [item for item in items if item.panel in ("recall", "composition", "reasoning")]
    controls = [item for item in items if item.panel == "interference"]

    def figures(*starts: str) -> dict[str, Any]:
        return {name: metric for name, metric in results.metrics.items() if name.startswith(starts)}

    def flagged(flag: str) -> list[dict[str, Any]]:
        return [_row(item, "bare_output", flag) for item in controls if item.details.get(flag)]

    data = {
        "addressing_checkpoints.json": {
            "epochs": addressing.get("epochs", []),
            "early_stop": results.details.mechanism.get("early_stop", []),
        },
        "memory_slot_analysis.json": {
            "gate": results.outcome.findings.get("addressing"),
            "metrics": figures(
                "distinct", "effective", "top_", "slot", "within", "between", "address"
            ),
            "shuffled_null": addressing.get("shuffled_null"),
            "probes": addressing.get("probes", []),
        },
        "memory_access_analysis.json": {
            "sets": {
                name: _use(item for item in asked if item.set == name)
                for name in dict.fromkeys(item.set for item in asked)
            },
            "recall_failures": results.details.panels.get("attribution", {}).get("causes"),
        },
        "memory_access_trace.json": [_row(item, "accesses") for item in asked],
        "trace_analysis.json": {
            "mode": results.details.panels.get("reasoning", {}).get("mode"),
            "metrics": figures("reasoning", "second_lookup"),
            "generation": results.tables.get("generation"),
            "recursive_test": results.tables.get("recursive test"),
            "items": [_row(item, "chain") for item in traced],
        },
        "composition_failure_taxonomy.json": {
            "classes": results.tables.get("failure class"),
            "items": {item.id: item.details.get("class") for item in traced},
        },
        "behavioral_churn.json": {
            "metrics": figures(*_CHURN, "regressions", "repairs"),
            "items": flagged("change"),
        },
        "leakage_analysis.json": {"metrics": figures("leakage"), "items": flagged("leaks")},
    }
    return data | ({"gate_sweep.json": results.tables["gate"]} if "gate" in results.tables else {})


def _row(item: Item, *details: str) -> dict[str, Any]:
    fields = ("set", "id", "prompt", "expected", "output", "correct", "truncated")
    return {name: getattr(item, name) for name in fields} | {
        d: item.details.get(d) for d in details
    }


def _use(items: Iterable[Item]) -> dict[str, Any]:
    accesses = [access for item in items for access in item.details.get("accesses", ())]
    slots = Counter(access["slot"] for access in accesses if "slot" in access)
    return {
        "accesses": len(accesses),
        "statuses": Counter(access["status"] for access in accesses),
        "distinct_slots": len(slots),
        "top_slot_share": max(slots.values()) / slots.total() if slots else None,
        "slots": dict(slots.most_common()),
    }


def _report(results: Results) -> list[str | TextTable]:
    config, losses = results.config, [epoch.loss for epoch in results.details.training]
    blocks: list[str | TextTable] = []
    if not results.outcome.valid:
        blocks.append("A check failed. Do not use these figures.")
    blocks += [
        *results.outcome.verdict.text.splitlines(),
        f"{results.mechanism} on {config.model}, seed {config.seed}.",
        f"The loss went from {losses[0]:.4f} to {losses[-1]:.4f}."
        if losses
        else "Nothing was trained.",
        TextTable(
            "The final questions",
            ["No.", "Question", "Answer"],
            [[str(number), *pair] for number, pair in enumerate(answers(results), start=1)],
        ),
        *comparison.tables([pairing.RunGroup(results.label, [results])]),
        *(TextTable.of(*titled) for titled in results.tables.items()),
    ]
    if shipped := pairing.shipped():
        blocks.append("memrig's own measurements follow, for comparison. They are other runs.")
        blocks += comparison.tables(pairing.rows_of(shipped))[:-1]
    return [*blocks, comparison.reported()]


def _decisions(results: Results) -> list[TextTable]:
    looks = results.details.mechanism.get("early_stop")
    rows = [[amount(value) for value in look.values()] for look in looks or ()]
    return [TextTable("Early stopping", list(looks[0]), rows)] if looks else []


def _listing(kind: str, values: Mapping[str, Any]) -> TextTable:
    return TextTable("", [kind, "Value"], [[name, str(value)] for name, value in values.items()])


def _metrics(results: Results, *names: str) -> TextTable:
    metrics = {name: results.metrics[name] for name in names if name in results.metrics}
    return TextTable(
        "", ["Metric", "n", "Value"], [[n, counts([m]), m] for n, m in metrics.items()]
    )


def _checks(checks: Mapping[str, Finding]) -> TextTable:
    words = {True: "passed", False: "FAILED", None: "n/a"}
    rows = [[name, words[check.passed], check.text] for name, check in checks.items()]
    return TextTable("", ["Check", "Result", "What it holds"], rows)


def _page(title: str, blocks: Iterable[str | TextTable]) -> str:
    parts = [markdown_text(b) if isinstance(b, str) else markdown([b]).rstrip() for b in blocks]
    return "\n\n".join([f"# {title}", *parts]) + "\n"
