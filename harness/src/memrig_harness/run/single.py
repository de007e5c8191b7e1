"""One run: the first checks, writing, the panels, and the final checks."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import attrs
from torch.nn import functional

from memrig import CheckError, Epoch, Host, InputError, Memory, Record
from memrig.conformance import Trial, tiny
from memrig.discovery import PANELS, load
from memrig.errors import TooLongError
from memrig.panels import Finding, Measurement, Metric, Panel, World
from memrig.spec.keys import check_lists
from memrig.storage import records_file
from memrig.storage.cache import KEY_DIGITS
from memrig_harness.goal6.baseline import check_baseline
from memrig_harness.goal6.verdict import with_verdict
from memrig_harness.measure.bench import BareReplies, RunBench
from memrig_harness.measure.sample import sampled_sets
from memrig_harness.run import checks, heap
from memrig_harness.run.assembly import PanelResult, assemble
from memrig_harness.run.config import REPLY_TOKENS, Job
from memrig_harness.run.environment import environment
from memrig_harness.run.observer import Observer
from memrig_harness.run.outputs import files_of
from memrig_harness.store.folder import MEMORY, RECORDS, FinishedRun, RunFolder, checkpoint
from memrig_harness.store.results import Cost, Details, Inputs, as_json

TRIAL_RECORDS = TRIAL_EXAMPLES = 2
"""Isolation is checked on scratch memories of this many records, with this many examples each."""
SPARE_TOKENS = 16
TRIM_EPOCHS = 3


class Run:
    """Building one attaches the mechanism once, so a bad layer is found before any long work."""

    def __init__(self, host: Host, job: Job, world: World, observer: Observer) -> None:
        self.host, self.observer, self.world = host, observer, world
        self.cap = job.config.max_new_tokens or _room_for_answers(host, self.world)
        self.config = attrs.evolve(
            job.config,
            max_new_tokens=self.cap,
            dtype=cast(Any, str(host.dtype).removeprefix("torch.")),
            bfloat16_training=host.path.bfloat16_training,
        )
        self.job = attrs.evolve(job, config=self.config)
        self.panels: dict[str, Panel] = {name: load(PANELS, name)() for name in self.config.panels}
        for name, panel in self.panels.items():
            panel.settings = job.panel_settings[name]
        for probes in self.world.probes.values():  # refuses what the context cannot hold
            host.check_fits([probe.question for probe in probes], self.cap)
        for panel in self.panels.values():
            panel.check(host, self.world)
        self.trial = self._trial(self.world.records)
        # Check with built-in records, since a file's may not be stored.
        scratch = (self.world.records if self.world.invented else tiny.RECORDS)[:TRIAL_RECORDS]
        self.scratch = self._trial(
            [attrs.evolve(record, examples=record.examples[:TRIAL_EXAMPLES]) for record in scratch]
        )
        size = self.config.write_size or len(world.records)
        self.writes = [world.records[n : n + size] for n in range(0, len(world.records), size)]
        with self._attach() as memory:
            for number, records in enumerate(self.writes):
                earlier = chain.from_iterable(islice(self.writes, number))
                check_lists(memory.name, memory.plugin.lists, earlier, records)
        self.seconds: dict[str, float] = {}

    def execute(self, folder: RunFolder, journal: Path | None = None) -> FinishedRun:
        """With the `journal` of the same run, killed, training goes on from its last epoch."""
        shared_seconds, world = self._prepare(), self.world
        bare = BareReplies(self.host, self.cap)
        stages = self._first_checks(bare)
        with self._attach() as memory:
            sample = sampled_sets(world, self.config.sample)
            seed, progress, size = self.config.seed, self.observer.progress, self.config.sample
            bench = RunBench(world, memory, seed, self.cap, bare, progress, sample, size)
            memory.prepare()
            with self._stage("write"):
                epochs, training = self._write(bench, folder, journal)
            saved = folder.stage(MEMORY, memory.encode()) if memory.offers("restore") else None
            panels = []
            for name, panel in self.panels.items():
                with self._stage(name):
                    panels.append(PanelResult(name, panel, panel.measure(bench), world))
            if not world.invented:
                stages.append(checks.already_known(bench))
            if sample:
                stages.append(Measurement(findings={"sample": _sample_note(self.config.sample)}))
            # The final checks detach the memory, so all that it can say is taken first.
            ran_on = environment(memory, self.config, world)
            details = Details(training=epochs, mechanism=memory.diagnostics())
            parameters = sum(parameter.numel() for parameter in memory.parameters())
            inputs = Inputs(memory.plugin.given, memory.helpers())
            with self._stage("final checks"):
                final = Measurement(checks=checks.final(self.trial, bench, saved))
        results = assemble(
            self.job.mechanism,
            world,
            panels,
            [*stages, training, final],
            config=self.job.recorded(memory.settings),
            environment=ran_on,
            cost=Cost(
                parameters=parameters,
                saved_bytes=saved.stat().st_size if saved else None,
                seconds={name: round(spent, 2) for name, spent in self.seconds.items()},
                shared_seconds=shared_seconds,
            ),
            details=details,
            inputs=inputs,
            uses_gold=memory.plugin.uses_gold,
        )
        items = [item for panel in panels for item in panel.measurement.items]
        finished = FinishedRun(with_verdict(results), items)
        files = files_of(finished)
        if saved:
            files[RECORDS] = records_file.encode({record.id: record for record in world.records})
        folder.receive(files)
        if failed := [n for n, check in results.outcome.checks.items() if check.passed is False]:
            raise CheckError(f"{', '.join(failed)} failed, so {folder.path} is marked invalid")
        return finished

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

    def _first_checks(self, bare: BareReplies) -> list[Measurement]:
        with self._stage("isolation"):
            passed = [Measurement(checks=checks.isolation(self.scratch))]
        with self._stage("bare model"):
            if self.world.invented:
                passed.append(checks.bare_model_check(self.world, bare))
            if self.config.protocol:
                baseline = check_baseline(self.host, self.world, bare, self.cap)
                passed.append(Measurement(checks={"protocol_gate": baseline}))
        return passed

    def _attach(self) -> Memory:
        return Memory(self.host, self.job.mechanism, self.job.settings, seed=self.config.seed)

    def _write(
        self, bench: RunBench, folder: RunFolder, journal: Path | None
    ) -> tuple[list[Epoch], Measurement]:
        epochs: list[Epoch] = []
        metrics: dict[str, Metric] = {}

        @self._probing()
        def on_epoch(epoch: Epoch) -> None:
            self.observer.epoch(epoch)
            if epoch.number:
                epochs.append(epoch)
            elif not metrics and len(self.writes) == 1:
                metrics.update(self._perturbation(bench.memory))
            self._spend("write", epoch.resumed * epoch.seconds - epoch.journal_seconds)
            if epoch.number in self.config.checkpoints and bench.memory.offers("restore"):
                folder.stage(checkpoint(epoch.number), bench.memory.encode())
            if epoch.number % TRIM_EPOCHS == 0:
                heap.trim()
            for panel in self.panels.values():
                panel.watch(bench, epoch)

        if len(self.writes) > 1:  # a checkpoint for every epoch of every write would fill a disk
            journal = None
        if journal:  # another code or environment would not have trained the same
            key = [self.job.recorded({}), environment(bench.memory, self.config, self.world)]
            journal /= hashlib.sha256(as_json(key).encode()).hexdigest()[:KEY_DIGITS]
        written = 0
        for records in self.writes:
            written += len(records)
            if written < len(self.world.records):
                bench.memory.write(records)
                self.observer.progress(written, len(self.world.records))
            else:  # only the last write's training is watched and recorded
                bench.memory.write(records, on_epoch=on_epoch, journal=journal)
            if self.config.write_size:
                with self._probing():
                    for panel in self.panels.values():
                        panel.wrote(bench, written)
        return epochs, Measurement(metrics=metrics)

    def _perturbation(self, memory: Memory) -> dict[str, Metric]:
        """How far the untrained memory moves the logits, over the trial's reply tokens."""
        bare, now = self.trial.bare[memory.runner.path.name], self.trial.logits(memory)[0]
        logs = [logits.float().log_softmax(-1) for logits in (now, bare)]
        kl = functional.kl_div(logs[0], logs[1], log_target=True, reduction="batchmean")
        return {
            "initial_logit_shift": Metric(float((now - bare).abs().max()), len(bare)),
            "initial_kl": Metric(float(kl), len(bare)),
        }

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self.observer.stage(name)
        heap.trim()
        started = time.perf_counter()
        yield
        self._spend(name, time.perf_counter() - started)

    @contextmanager
    def _probing(self) -> Iterator[None]:
        """The harness's probing is no part of what writing costs."""
        started = time.perf_counter()
        yield
        self._spend("probes", spent := time.perf_counter() - started)
        self._spend("write", -spent)

    def _spend(self, name: str, seconds: float) -> None:
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds


def _sample_note(size: int) -> Finding:
    return Finding(
        "Specificity, understanding, the editing figures, the bare model's, the stages of a miss, "
        f"the gate sweep, the export and the checks use a fixed sample of {size:,} from each "
        "larger set. --set sample=0 asks all."
    )


def _room_for_answers(host: Host, world: World) -> int:
    """A cap that cut an answer short would score it wrong whatever the memory did."""
    answered = (asked for name, asked in world.probes.items() if name != "locality")
    probes = {probe.expected: probe for asked in answered for probe in asked}
    size, answer = max((len(host.chat.literal(answer)), answer) for answer in probes)
    cap, probe, context = (
        max(REPLY_TOKENS, size + SPARE_TOKENS),
        probes[answer],
        host.bare().context,
    )
    if cap > REPLY_TOKENS and context:
        try:
            questions = [p.question for asked in world.probes.values() for p in asked]
            host.check_fits([max(questions, key=len)], cap)
        except TooLongError as error:
            if error.excess <= cap - REPLY_TOKENS:
                raise InputError(
                    f"the answer of {', '.join(probe.records)}, {answer[:40]!r}, has {size} "
                    f"tokens, which the model's context of {context} cannot hold after a "
                    "question; shorten it, or set max_new_tokens"
                ) from error
    return cap
