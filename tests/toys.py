"""Small mechanisms that use each part of the hook spec, on public API alone."""

import re
import zlib

import attrs
import numpy as np
import torch

import memrig
from memrig import (
    Address,
    LogitsSite,
    MlpSite,
    ModelState,
    Plugin,
    PromptSite,
    Reading,
    Record,
    ResidualSite,
    Snapshot,
    StateSite,
    Status,
    Triple,
    hookimpl,
    next_tokens,
    training_examples,
)
from memrig.conformance import CHECKS, NotApplicableError, check
from memrig_addressed.intents import Intent


class Learned(Plugin):
    """A linear map of the residual stream."""

    sites = (ResidualSite(1),)

    @hookimpl
    def attach(self, host, seed):
        self.host = host
        generator = torch.Generator().manual_seed(seed)
        weight = 0.1 * torch.randn(host.hidden_size, host.hidden_size, generator=generator)
        self.weight = weight.to(host.device).requires_grad_()
        return self.sites

    @hookimpl
    def write(self, records, trainer):
        examples = training_examples(records)
        trainer.fit([self.weight], examples, epochs=3, learning_rate=0.01, batch_size=4)

    @hookimpl
    def address(self, query):
        return Address(weights=query.hidden.float().tanh())

    @hookimpl
    def read(self, address):
        return Reading(address.weights @ self.weight)

    @hookimpl
    def detach(self):
        pass

    @hookimpl
    def parameters(self):
        return [self.weight]

    @hookimpl
    def state(self):
        return Snapshot({"weight": self.weight})

    @hookimpl
    def restore(self, snapshot):
        self.weight.detach().copy_(snapshot.tensors["weight"])


class Stateful(Learned):
    """Addresses by the running sum of a row's states, which it carries as a tensor."""

    @hookimpl
    def address(self, query):
        sums = (query.hidden * query.mask[..., None]).cumsum(1)
        if query.carry is not None:
            sums = sums + query.carry[:, None]
        return Address(weights=(sums / 100).tanh(), carry=sums[:, -1])


class Counting(Learned):
    """Addresses by how many tokens a row has had, which it carries as a list."""

    @hookimpl
    def address(self, query):
        counts = query.mask.cumsum(1) + torch.tensor(query.carry or [0] * len(query.mask))[:, None]
        angles = counts[..., None] * torch.arange(self.host.hidden_size)
        return Address(weights=angles.sin(), carry=counts[:, -1].tolist())


class InPlaceOfMlp(Learned):
    sites = (MlpSite(2, replace=True),)


class TwoSite(Learned):
    """Reads beside an MLP, and boosts logits from the address that it formed there."""

    sites = (MlpSite(1), LogitsSite())

    @hookimpl
    def address(self, query):
        if query.site == LogitsSite():
            return Address(weights=query.upstream[MlpSite(1)].weights[:, -query.mask.shape[1] :])
        return super().address(query)

    @hookimpl
    def read(self, address, query):
        value = address.weights @ self.weight
        if query.site == LogitsSite():
            value = value @ self.host.model.get_input_embeddings().weight.T
        return Reading(value)


class HopsAtTokens(Learned):
    """Where the token is odd, what was read is addressed in turn."""

    @hookimpl
    def read(self, address, query):
        value = address.weights @ self.weight
        odd = query.mask & (query.tokens[:, -query.mask.shape[1] :] % 2 == 1)
        follow_up = None if query.hop else attrs.evolve(query, hidden=value, mask=odd)
        return Reading(value, follow_up=follow_up)


class Log(Plugin):
    """Keeps its records as they came."""

    @hookimpl
    def write(self, records):
        self.keep([*self.records, *records])

    @hookimpl
    def forget(self, ids):
        self.keep([record for record in self.records if record.id not in ids])

    @hookimpl
    def detach(self):
        pass

    @hookimpl
    def state(self):
        return Snapshot(data=[[r.id, r.text, attrs.astuple(r.triple)] for r in self.records])

    @hookimpl
    def restore(self, snapshot):
        self.keep([Record(id, text, triple=Triple(*triple)) for id, text, triple in snapshot.data])

    def keep(self, records):
        self.records = records


class TwoHop(Log):
    """Finds the subject in the question, then looks up the value as a subject in turn."""

    @hookimpl
    def attach(self):
        self.keep([])
        return [PromptSite()]

    @hookimpl
    def address(self, query):
        subjects = sorted({record.triple.subject for record in self.records})
        last_lines = [question.splitlines()[-1] for question in query.questions]
        return Address(keys=[[next((s for s in subjects if s in q), None)] for q in last_lines])

    @hookimpl
    def read(self, address, query):
        latest = {record.triple.subject: record for record in self.records}
        found = [latest.get(key) for (key,) in address.keys]
        earlier = [question.rpartition("\n")[0] for question in query.questions]
        texts = [r and f"{before}{r.text} " for r, before in zip(found, earlier, strict=True)]
        follow_up = attrs.evolve(
            query,
            questions=tuple(
                f"{t}\n{r.triple.object}" if r else "-" for t, r in zip(texts, found, strict=True)
            ),
            mask=torch.tensor([[bool(r) and r.triple.object in latest] for r in found]),
        )
        return Reading(
            texts,
            status=[[Status.HIT if record else Status.ABSENT] for record in found],
            records=[[(record.id,) if record else ()] for record in found],
            follow_up=None if query.hop else follow_up,
        )


class InState(Log):
    """The model's own cache after it has been told each record."""

    @hookimpl
    def attach(self, host):
        self.host = host
        self.keep([])
        return [StateSite()]

    def keep(self, records):
        self.records, self.held, tokens = records, None, []
        for record in records:
            tokens += self.host.chat.prompt(record.text, follows=bool(tokens))
            tokens += self.host.chat.reply(record.text, "Noted.")[:-1]
        if tokens:
            output = self.host.model(input_ids=torch.tensor([tokens]), use_cache=True)
            self.held = ModelState(output.cache, tuple(tokens))

    @hookimpl
    def address(self):
        return Address()

    @hookimpl
    def read(self, query):
        return Reading([self.held] * len(query.mask))


class Parrot(Log):
    """Dictates a reply at the logits site: the value of the subject that the prompt names."""

    @hookimpl
    def attach(self, host):
        self.chat = host.chat
        self.keep([])
        return [LogitsSite()]

    def reply_to(self, prompt):
        return next((r.triple.object for r in self.records if r.triple.subject in prompt), None)

    @hookimpl
    def address(self, query):
        rows = zip(query.tokens, query.token_mask, query.step[:, -1].tolist(), strict=True)
        prompts = [self.chat.tokenizer.decode(t[real][: -step or None]) for t, real, step in rows]
        return Address(keys=[[self.reply_to(prompt)] * query.mask.shape[1] for prompt in prompts])

    @hookimpl
    def read(self, address, query):
        boost = torch.zeros_like(query.scores)
        for b, t in query.mask.nonzero().tolist():
            if reply := address.keys[b][t]:
                tokens = self.chat.reply("", reply)
                boost[b, t, tokens[min(int(query.step[b, t]), len(tokens) - 1)]] = 100
        return Reading(boost)


class Blurter(Parrot):
    """Answers everything that it does not know with its first value."""

    def reply_to(self, prompt):
        return super().reply_to(prompt) or self.records[0].triple.object


class Nothing(Learned):
    """Is read at every token, and adds zero."""

    @hookimpl
    def write(self):
        pass

    @hookimpl
    def read(self, query):
        return Reading(torch.zeros_like(query.hidden))


TOYS = [Learned, Stateful, Counting, InPlaceOfMlp, TwoSite, HopsAtTokens, TwoHop, InState, Parrot]


@attrs.frozen
class ReciterSettings:
    text: str = "Hello"


class Reciter(Plugin):
    """Says one text to every question that does not hold a 1 or a 2."""

    Settings = ReciterSettings

    @hookimpl
    def attach(self, host):
        self.chat = host.chat
        return [LogitsSite()]

    @hookimpl
    def write(self):
        pass

    @hookimpl
    def address(self):
        return Address()

    @hookimpl
    def read(self, query):
        rows = zip(query.tokens.tolist(), query.step[:, -1].tolist(), strict=True)
        prompts = [self.chat.text(row[: len(row) - step]) for row, step in rows]
        reply = self.chat.reply("", self.settings.text)
        tokens = next_tokens(query, [() if {"1", "2"} & set(each) else reply for each in prompts])
        boost = 100.0 * (tokens[..., None] >= 0)
        return Reading(torch.zeros_like(query.scores).scatter(2, tokens[..., None].clamp(0), boost))

    @hookimpl
    def detach(self):
        pass


class BagOfWords:
    """Stands in for a sentence encoder: texts are near if they share words of four letters."""

    def encode(self, texts, **options):
        vectors = np.full((len(texts), 509), 1e-4, dtype=np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in set(memrig.words(text)):
                vector[zlib.crc32(word[:4].encode()) % len(vector)] += len(word) > 3
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def parameters(self):
        return [torch.zeros(1024)]


class SharedWords:
    """Stands in for a judge: yes if the statement has all the question's words of five letters."""

    FRAME = "which", "whose", "current", "former", "previous", "before"

    def __call__(self, questions, statements=("",)):
        def stems(text):
            return {w[:4] for w in memrig.words(text) if len(w) > 4 and w not in self.FRAME}

        pairs = zip(questions, statements, strict=True)
        return torch.tensor([[6.0 if stems(q) <= stems(s) else -5.0] for q, s in pairs])

    def parameters(self):
        return [torch.zeros(8)]


class Cues(SharedWords):
    """Stands in for the classifier of intents: the first pattern that a sentence has decides."""

    PATTERNS = (
        ("task", r"^(Reply|Write|Explain) "),
        ("verdict", r"^(Is|Does) |es or no"),
        ("previous", r"previous|former|[Bb]efore|used? to"),
        ("reverse", r"^Whose "),
        ("several", r" and (wh|the )"),
        ("remark", r"^(I|We|Then) "),
        ("further", r"( of .*){2}| of .*'s"),
        ("value", r""),
    )

    def __call__(self, sentences):
        found = [next(i for i, cue in self.PATTERNS if re.search(cue, s)) for s in sentences]
        return torch.tensor([[10.0 * (intent == own) for intent in Intent] for own in found])


class AfterIs(SharedWords):
    """Stands in for the extractor: the answer is the first three letters after "is"."""

    def __call__(self, texts):
        return torch.zeros(len(texts), 2)

    def by_token(self, question, note):
        found = re.search(r"(?<= is )...", note)
        return torch.tensor([[0.0, 0.0], [9.0, 9.0]]), [
            range(0),
            range(*found.span() if found else [0]),
        ]


def skipped_checks(mechanism):
    """Runs every conformance check, and returns the names of those that do not apply."""
    skipped = set()
    for name in CHECKS:
        try:
            check(name, mechanism)
        except NotApplicableError:
            skipped.add(name)
    return skipped
