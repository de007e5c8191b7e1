"""One run: gates, writing, panels, and the checks that come after them."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import attrs
from torch.nn import functional

from memrig import CheckError, Epoch, Host, InputError, Memory, Record, Reply, ledger
from memrig.conformance import Trial, tiny
from memrig.discovery import PANELS, load
from memrig.errors import TooLongError
from memrig.files import KEY_DIGITS
from memrig.panels import Finding, Measurement, Metric, Panel, World
from memrig_harness import gates
from memrig_harness.assembly import Portrait, assemble
from memrig_harness.bench import BareReplies, RunBench, touchstone
from memrig_harness.config import REPLY_TOKENS, Job
from memrig_harness.environment import environment
from memrig_harness.folder import MEMORY, RECORDS, RunFolder, checkpoint
from memrig_harness.outputs import files_of
from memrig_harness.results import Results, as_json

TRIAL_RECORDS = 2
"""Isolation is checked on scratch memories that hold this many records."""
RELOADED_QUESTIONS, SPARE_TOKENS = 128, 16


class Observer(Protocol):
    def stage(self, name: str) -> None: ...

    def epoch(self, epoch: Epoch) -> None: ...

    def progress(self, done: int, total: int) -> None: ...


class Run:
    """Building one attaches the mechanism once, so a bad layer is found before any long work."""

    def __init__(self, host: Host, job: Job, observer: Observer) -> None:
        self.host, self.observer, self.world = host, observer, job.config.load_world()
        self.cap = job.config.max_new_tokens or _room_for_answers(host, self.world)
        self.config = attrs.evolve(job.config, max_new_tokens=self.cap)
        self.job = attrs.evolve(job, config=self.config)
        self.panels: dict[str, Panel] = {name: load(PANELS, name)() for name in self.config.panels}
        for name, panel in self.panels.items():
            panel.settings = job.panel_settings[name]
        for probes in self.world.probes.values():  # refuses what the context cannot hold
            host.bare().rows([probe.question for probe in probes], room=self.cap)
        for panel in self.panels.values():
            panel.check(host, self.world)
        self.trial = self._trial(self.world.records)
        # A mechanism may rightly make nothing of a file's first records, which no check could use.
        self.scratch = self.trial if self.world.invented else self._trial(tiny.RECORDS)
        with self._attach() as memory:
            memory.check_lists(self.world.records)
        self.seconds: dict[str, float] = {}

    def execute(self, folder: RunFolder, journal: Path | None = None) -> Results:
        """With the `journal` of the same run, killed, training goes on from its last epoch."""
        shared, world = self._prepare(), self.world
        bare = BareReplies(self.host, world, self.cap)
        stages = self._gates(bare)
        with self._attach() as memory:
            bench = RunBench(world, memory, self.config.seed, self.cap, bare)
            bench.progress = self.observer.progress
            memory.prepare()
            with self._stage("write"):
                training = self._write(bench, folder, journal)
            saved = folder.stage(MEMORY, memory.encode()) if memory.offers("restore") else None
            measured = {}
            for name, panel in self.panels.items():
                with self._stage(name):
                    measured[name] = panel.measure(bench)
            portrait = Portrait.of(memory, self.job, world)
            stages += [training] if world.invented else [gates.already_known(world, bare), training]
            with self._stage("final checks"):
                stages.append(Measurement(checks=self._final_checks(bench, saved)))
        results = assemble(
            self.job,
            world,
            portrait,
            panels=measured,
            stages=stages,
            epochs=training.details["epochs"],
            cost={
                "saved_bytes": saved.stat().st_size if saved else None,
                "seconds": {name: round(spent, 2) for name, spent in self.seconds.items()},
                "shared_seconds": shared,
            },
        )
        files = files_of(results, [item for each in measured.values() for item in each.items])
        if saved:
            files[RECORDS] = ledger.encode({record.id: record for record in world.records})
        folder.receive(files)
        if failed := [n for n, check in results.outcome.checks.items() if check.passed is False]:
            raise CheckError(f"{', '.join(failed)} failed, so {folder.path} is marked invalid")
        return results

    def _trial(self, records: Sequence[Record]) -> Trial:
        job, first = self.job, records[:TRIAL_RECORDS]
        return Trial(self.host, job.mechanism, job.settings, first, epochs=1, seed=self.config.seed)

    def _prepare(self) -> dict[str, float]:
        """What each shared part took to train."""
        with self._attach() as memory:
            if memory.offers("prepare"):
                with self._stage("shared parts"):
                    memory.prepare()
            return {name: round(spent, 2) for name, spent in memory.shared.seconds.items()}

    def _gates(self, bare: BareReplies) -> list[Measurement]:
        with self._stage("isolation"):
            passed = [Measurement(checks=gates.isolation(self.scratch))]
        with self._stage("bare model"):
            if self.world.invented:
                bare.ask_all()
                passed.append(gates.base_gate(self.world, bare))
            if self.config.protocol:
                gate = gates.protocol_gate(self.host, self.world, bare, self.cap)
                passed.append(Measurement(checks={"protocol_gate": gate}))
        return passed

    def _attach(self) -> Memory:
        return Memory(self.host, self.job.mechanism, self.job.settings, seed=self.config.seed)

    def _write(self, bench: RunBench, folder: RunFolder, journal: Path | None) -> Measurement:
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
                folder.stage(checkpoint(epoch.number), bench.memory.encode())
            for panel in self.panels.values():
                panel.watch(bench, epoch)
            # The harness's probing is no part of what writing costs.
            self._spend("probes", spent := time.perf_counter() - started)
            self._spend("write", -spent)

        if journal:  # another code or environment would not have trained the same
            key = [self.job.described, environment(bench.memory, self.config, self.world)]
            journal /= hashlib.sha256(as_json(key).encode()).hexdigest()[:KEY_DIGITS]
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

    def _final_checks(self, bench: RunBench, saved: Path | None) -> dict[str, Finding]:
        """The isolation checks saw scratch memories. These see the one that was scored."""
        trial, memory = self.trial, bench.memory
        name = touchstone(self.world)
        sample = bench.narrowed(name, RELOADED_QUESTIONS)
        scored = sample.ask(name)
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
        if saved:
            with Memory.load(self.host, saved) as loaded:
                again = sample.holding(loaded).ask(name)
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


def _room_for_answers(host: Host, world: World) -> int:
    """A cap that cut an answer short would score it wrong whatever the memory did."""
    probes = {probe.expected: probe for own in world.probes.values() for probe in own}
    size, answer = max((len(host.chat.literal(answer)), answer) for answer in probes)
    cap, probe, context = (
        max(REPLY_TOKENS, size + SPARE_TOKENS),
        probes[answer],
        host.bare().context,
    )
    if cap > REPLY_TOKENS and context:
        try:
            questions = [each.question for own in world.probes.values() for each in own]
            host.bare().rows([max(questions, key=len)], room=cap)
        except TooLongError as error:
            if error.excess <= cap - REPLY_TOKENS:
                raise InputError(
                    f"the answer of {', '.join(probe.records)}, {answer[:40]!r}, has {size} "
                    f"tokens, which the model's context of {context} cannot hold after a "
                    "question; shorten it, or set max_new_tokens"
                ) from error
    return cap
