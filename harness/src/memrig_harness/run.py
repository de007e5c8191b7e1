"""One run: gates, writing, panels, and the checks that come after them."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import attrs
from torch.nn import functional

from memrig import CheckError, Epoch, Host, MechanismError, Memory, Reply, Site
from memrig.conformance import Trial
from memrig.discovery import PANELS, load
from memrig.panels import Finding, Item, Measurement, Metric, Panel, World
from memrig_harness import gates
from memrig_harness.bench import RunBench, ask_bare
from memrig_harness.config import Job
from memrig_harness.environment import environment
from memrig_harness.folder import MEMORY, RunFolder, checkpoint
from memrig_harness.outputs import files_of
from memrig_harness.results import Outcome, Results, as_json
from memrig_harness.stats import rate
from memrig_harness.verdict import judge
from memrig_harness.worlds import load_world

T = TypeVar("T")

TRIAL_RECORDS = 2
"""Isolation is checked on scratch memories that hold the world's first records."""


class Observer(Protocol):
    def stage(self, name: str) -> None: ...

    def epoch(self, epoch: Epoch) -> None: ...

    def progress(self, done: int, total: int) -> None: ...


class Run:
    """Building one attaches the mechanism once, so a bad layer is found before any long work."""

    def __init__(self, host: Host, job: Job, observer: Observer) -> None:
        self.host, self.job, self.config, self.observer = host, job, job.config, observer
        self.world: World = load_world(self.config.world, self.config.seed, self.config.limit)
        self.panels: dict[str, Panel] = {name: load(PANELS, name)() for name in self.config.panels}
        for name, panel in self.panels.items():
            panel.settings = job.panel_settings[name]
        for probes in self.world.probes.values():  # refuses what the context cannot hold
            host.bare().rows([probe.question for probe in probes], room=self.config.max_new_tokens)
        for panel in self.panels.values():
            panel.check(host, self.world)
        records = self.world.records[:TRIAL_RECORDS]
        self.trial = Trial(
            host, job.mechanism, job.settings, records, epochs=1, seed=self.config.seed
        )
        with self._attach() as memory:
            self.sites: Sequence[Site] = memory.sites
        self.seconds: dict[str, float] = {}

    def execute(self, folder: RunFolder, journal: Path | None = None) -> Results:
        """With the `journal` of the same run, killed, training goes on from its last epoch."""
        with self._attach() as memory:
            if memory.offers("prepare"):
                with self._stage("shared parts"):
                    memory.prepare()
            shared = {name: round(spent, 2) for name, spent in memory.shared.seconds.items()}
        with self._stage("isolation"):
            checks = gates.isolation(self.trial)
        with self._stage("bare model"):
            bare = ask_bare(self.host, self.world, self.config.max_new_tokens)
            base = gates.base_gate(self.world, bare)
            if self.config.protocol:
                cap = self.config.max_new_tokens
                checks["protocol_gate"] = gates.protocol_gate(self.host, self.world, bare, cap)
        saved = folder.draft / MEMORY
        with self._attach() as memory:
            bench = RunBench(self.world, memory, self.config.seed, self.config.max_new_tokens, bare)
            bench.progress = self.observer.progress
            memory.prepare()
            with self._stage("write"):
                training = self._write(bench, folder.draft, journal)
            if memory.offers("restore"):
                memory.save(saved)
            measured = {}
            for name, panel in self.panels.items():
                with self._stage(name):
                    measured[name] = panel.measure(bench)
            items = [item for each in measured.values() for item in each.items]
            config = self.job.described | {"settings": memory.settings}
            described = environment(memory, self.config, self.world)
            diagnostics = memory.diagnostics()
            parameters = sum(parameter.numel() for parameter in memory.parameters())
            with self._stage("final checks"):
                for each in (base, *measured.values()):
                    checks |= each.checks
                checks |= self._final_checks(bench, saved)
        failed = [name for name, check in checks.items() if check.passed is False]
        parts = [*measured.values(), _decoding(items), base, training]
        metrics = _merged(each.metrics for each in parts)
        findings = {name: f for each in measured.values() for name, f in each.findings.items()}
        # GOAL_6 asks for addresses that are learned, from its own examples and nothing else.
        learned = bool(training.details["epochs"]) and not (shared or memory.plugin.uses_gold)
        own_world = self.config.world == "default" and self.config.limit is None
        verdict = judge(metrics, findings, within_rules=learned and own_world)
        if self.config.protocol and (self.job.overrides or not self.job.preset):
            changed = ", ".join(self.job.overrides) or "no preset"
            verdict = attrs.evolve(verdict, text=f"Off-protocol ({changed}). {verdict.text}")
        results = Results(
            mechanism=self.job.mechanism,
            config=config,
            environment=described | {"sites": [str(site) for site in self.sites]},
            cost={
                "parameters": parameters,
                "saved_bytes": saved.stat().st_size if saved.exists() else None,
                "seconds": {name: round(spent, 2) for name, spent in self.seconds.items()},
                "shared_seconds": shared,
                **{name: value for each in measured.values() for name, value in each.cost.items()},
            },
            outcome=Outcome(
                valid=not failed,
                uses_gold=memory.plugin.uses_gold,
                verdict=verdict,
                checks=checks,
                findings=findings,
            ),
            metrics=metrics,
            tables=_merged(each.tables for each in parts),
            correct=_marks(items),
            details={
                "training": training.details["epochs"],
                "mechanism": diagnostics,
                "panels": {name: each.details for name, each in measured.items() if each.details},
            },
        )
        folder.receive(files_of(results, items))
        if failed:
            raise CheckError(f"{', '.join(failed)} failed, so {folder.path} is marked invalid")
        return results

    def _attach(self) -> Memory:
        return Memory(self.host, self.job.mechanism, self.job.settings, seed=self.config.seed)

    def _write(self, bench: RunBench, draft: Path, journal: Path | None) -> Measurement:
        epochs: list[dict[str, Any]] = []
        metrics: dict[str, Metric] = {}

        def on_epoch(epoch: Epoch) -> None:
            started = time.perf_counter()
            self.observer.epoch(epoch)
            if epoch.number:
                epochs.append(attrs.asdict(epoch))
            elif not metrics:
                metrics.update(self._perturbation(bench.memory))
            self._spend("write", epoch.resumed * epoch.seconds - epoch.journal_seconds)
            if epoch.number in self.config.checkpoints and bench.memory.offers("restore"):
                bench.memory.save(draft / checkpoint(epoch.number))
            for panel in self.panels.values():
                panel.watch(bench, epoch)
            # The harness's probing is no part of what writing costs.
            self._spend("probes", spent := time.perf_counter() - started)
            self._spend("write", -spent)

        if journal:  # another code or environment would not have trained the same
            key = [self.job.described, environment(bench.memory, self.config, self.world)]
            journal /= hashlib.sha256(as_json(key).encode()).hexdigest()
        bench.memory.write(self.world.records, on_epoch=on_epoch, journal=journal)
        return Measurement(metrics=metrics, details={"epochs": epochs})

    def _perturbation(self, memory: Memory) -> dict[str, Metric]:
        """How far the untrained memory moves the logits, over the trial's reply tokens."""
        bare, now = self.trial.bare[memory.runner.path.name], self.trial.logits(memory)[0]
        logs = [each.float().log_softmax(-1) for each in (now, bare)]
        kl = functional.kl_div(logs[0], logs[1], log_target=True, reduction="batchmean")
        return {
            "initial_logit_shift": Metric(float((now - bare).abs().max()), len(bare)),
            "initial_kl": Metric(float(kl), len(bare)),
        }

    def _final_checks(self, bench: RunBench, saved: Path) -> dict[str, Finding]:
        """The isolation checks saw scratch memories. These see the one that was scored."""
        trial, memory = self.trial, bench.memory
        scored = bench.ask("recall")
        checks = {}
        if memory.runner.path is not self.host.plain:
            agree = trial.paths_agree(memory, stepwise=True)
            checks["final_paths"] = Finding(
                "The written memory gives the plain path's logits.", agree
            )
        memory.gate = 0
        closed = trial.gives_bare(memory)
        # This also holds the cache of bare replies to what the model says now.
        closed = closed and _tokens(bench.ask("control")) == _tokens(bench.bare("control"))
        memory.detach()
        detached = trial.model_is_bare() and trial.weights_are_unchanged()
        checks |= {
            "final_gate_zero": Finding("At gate 0 it gives the bare logits and replies.", closed),
            "final_detach": Finding("Detached, it leaves logits and weights as found.", detached),
        }
        if saved.exists():
            with Memory.load(self.host, saved) as loaded:
                again = bench.holding(loaded).ask("recall")
            same = _tokens(again) == _tokens(scored)
            checks["final_reload"] = Finding("Reloaded, it gives the scored replies.", same)
        return checks

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self.observer.stage(name)
        started = time.perf_counter()
        yield
        self._spend(name, time.perf_counter() - started)

    def _spend(self, name: str, seconds: float) -> None:
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds


def _tokens(replies: Sequence[Reply]) -> list[tuple[int, ...]]:
    return [reply.tokens for reply in replies]


def _decoding(items: Sequence[Item]) -> Measurement:
    """How often the token cap, or a near-tie between two tokens, may have decided a reply."""
    scored = {(item.set, item.id): item for item in items if item.details.get("gate") == 1}
    asked = [
        item
        for item in scored.values()
        if not item.set.endswith(("_known_address", "_integer", "_trace"))
    ]
    return Measurement(
        metrics={
            "truncated": rate(item.truncated for item in asked),
            "near_ties": rate(item.near_tie for item in asked),
        }
    )


def _marks(items: Sequence[Item]) -> dict[str, str]:
    marks: dict[str, str] = {}
    for item in items:
        if item.panel in ("recall", "composition", "interference", "reasoning"):
            marks[item.set] = marks.get(item.set, "") + "01"[item.correct]
    return marks


def _merged(parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for part in parts:
        if repeated := merged.keys() & part.keys():
            raise MechanismError(f"two panels both report {min(repeated)!r}; rename one's metric")
        merged |= part
    return merged
