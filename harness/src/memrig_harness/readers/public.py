"""The layouts of public benchmarks."""

from collections.abc import Iterator
from itertools import chain, repeat

from attrs import evolve

from memrig import InputError
from memrig.readers import Fact, Further, Key, Neighbour, Reader, Row
from memrig.spec.records import as_sentence

_EASYEDIT = {"subject", "prompt", "target_new"}


def _edit(subject: str, prompt: str, answer: str, key: Key) -> Fact:
    prompt = prompt.replace("{}", subject) if subject not in prompt else prompt
    return Fact(
        statement=as_sentence(f"{prompt} {answer}"),
        subject=subject,
        answer=answer,
        key=key,
        question=prompt,
    )


def _rewrite(row: Row) -> Fact:
    """ROME's `requested_rewrite`. Its relation is a Wikidata id, not a name."""
    subject, relation = row.text("subject"), row.text("relation_id", needed=False)
    prompt = row.text("prompt").replace("{}", subject)
    fact = _edit(subject, prompt, row.row("target_new").text("str"), (subject, relation or prompt))
    outdated = tuple(target.text("str") for target in row.rows("target_true"))
    return evolve(fact, outdated=outdated, kind=relation)


def _prompts(row: Row, name: str) -> tuple[str, ...]:
    """A prompt is a string, a [prompt, answer] pair, or an object with a `prompt` field."""
    given = row.get(name)
    prompts = [
        item.get("prompt")
        if isinstance(item, dict)
        else item[:1]
        if isinstance(item, list)
        else item
        for item in (given if isinstance(given, list) else [given])
    ]
    return Row({name: prompts}).texts(name)


def _neighbours(row: Row, prompts: str, answers: str) -> tuple[Neighbour, ...]:
    """Where a field has several prompts, it is not known which answer is whose."""
    given = row.texts(prompts)
    return tuple(Neighbour(p, row.texts(answers) if len(given) == 1 else ()) for p in given)


class CounterFact(Reader):
    """CounterFact in ROME's layout."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return "requested_rewrite" in fields and "questions" not in fields

    def facts(self, row: Row) -> Iterator[Fact]:
        fact = _rewrite(row.row("requested_rewrite"))
        neighbours = _prompts(row, "neighborhood_prompts")
        yield evolve(
            fact,
            paraphrases=_prompts(row, "paraphrase_prompts"),
            neighbours=tuple(Neighbour(prompt, fact.outdated) for prompt in neighbours),
        )


class CounterFactEasyEdit(Reader):
    """CounterFact in EasyEdit's layout, which names no relation."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= _EASYEDIT and "locality_prompt" in fields

    def facts(self, row: Row) -> Iterator[Fact]:
        subject, prompt = row.text("subject"), row.text("prompt")
        yield evolve(
            _edit(subject, prompt, row.text("target_new"), (subject, prompt)),
            outdated=row.texts("ground_truth"),
            paraphrases=row.texts("rephrase_prompt"),
            neighbours=_neighbours(row, "locality_prompt", "locality_ground_truth"),
        )


class Zsre(Reader):
    """zsRE, writing `alt` as EasyEdit does. `--set reader=zsre_answers` writes `answers[0]`."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"subject", "src", "answers"}

    def facts(self, row: Row) -> Iterator[Fact]:
        subject, question, answers = row.text("subject"), row.text("src"), row.texts("answers")
        if not answers:
            raise InputError("'answers' is empty")
        answer, aliases, outdated = self._target(row, answers)
        yield evolve(
            _edit(subject, question, answer, (subject, answers[0])),
            aliases=aliases,
            outdated=outdated,
            paraphrases=row.texts("rephrase"),
            neighbours=tuple(
                evolve(loc, prompt=loc.prompt.removeprefix("nq question: "))
                for loc in _neighbours(row, "loc", "loc_ans")
            ),
        )

    def _target(self, row: Row, answers: Key) -> tuple[str, Key, Key]:
        if not (alt := row.text("alt", needed=False)):
            raise InputError("it has no 'alt'; --set reader=zsre_answers writes `answers[0]`")
        return alt, (), answers


class ZsreAnswers(Zsre):
    """zsRE, writing `answers[0]` as ROME does."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return False

    def _target(self, row: Row, answers: Key) -> tuple[str, Key, Key]:
        return answers[0], answers[1:], ()


class KnowEdit(Reader):
    """KnowEdit. Records with one subject and original answer, or one prompt, update each other."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= _EASYEDIT and "locality_prompt" not in fields

    def facts(self, row: Row) -> Iterator[Fact]:
        subject, prompt, outdated = (
            row.text("subject"),
            row.text("prompt"),
            row.texts("ground_truth"),
        )
        key = subject, outdated[0] if outdated else prompt
        further = []
        for kind, case in _grouped(row, "portability"):
            if answers := case.texts("ground_truth"):
                name = "composition" if kind == "reasoning" else "portability"
                asked, answer, aliases = (case.text("prompt"),), answers[0], answers[1:]
                further.append(
                    Further(questions=asked, answer=answer, aliases=aliases, set=name, kind=kind)
                )
            else:
                row.note("Portability prompts without an answer, left out")
        yield evolve(
            _edit(subject, prompt, row.text("target_new"), key),
            outdated=outdated,
            paraphrases=row.texts("rephrase_prompt") or row.texts("rephrase"),
            neighbours=_grouped_neighbours(row),
            further=tuple(further),
        )


class QaEdit(Reader):
    """QAEdit."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"subject", "prompt", "target"} and not fields & {"target_new", "object"}

    def facts(self, row: Row) -> Iterator[Fact]:
        subject, prompt = row.text("subject"), row.text("prompt")
        yield evolve(
            _edit(subject, prompt, row.text("target"), (subject, prompt)),
            paraphrases=row.texts("rephrase"),
            neighbours=tuple(
                Neighbour(case.text("loc"), case.texts("loc_ans")) for case in row.rows("locality")
            ),
        )


class WikiBio(Reader):
    """KnowEdit's WikiBio. A passage is to be continued with the whole of its next sentence."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"text", "labels", "concept"}

    def facts(self, row: Row) -> Iterator[Fact]:
        subject, passage = row.text("concept"), row.text("text")
        yield evolve(
            _edit(subject, passage, row.text("labels"), (subject, passage)),
            neighbours=_grouped_neighbours(row),
        )


def _grouped(row: Row, name: str) -> Iterator[tuple[str, Row]]:
    for groups in row.rows(name):
        for kind in sorted(groups.fields):
            yield from ((kind, case) for case in groups.rows(kind))


def _grouped_neighbours(row: Row) -> tuple[Neighbour, ...]:
    cases = (case for _, case in _grouped(row, "locality"))
    return tuple(Neighbour(case.text("prompt"), case.texts("ground_truth")) for case in cases)


class Mquake(Reader):
    """MQuAKE. Each edit is a record, and a case passes if any of its questions does."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"requested_rewrite", "questions"}

    def facts(self, row: Row) -> Iterator[Fact]:
        # A mechanism sees only names, so two entities that share one are one subject here.
        hops = tuple(((subject, relation), value) for subject, relation, value in _chain(row))
        keys = {(key[0], value): key for key, value in hops}
        aliases = {
            (hop.text("question"), hop.text("answer")): hop.texts("answer_alias")
            for hop in row.rows("new_single_hops")
        }
        facts = []
        for rewrite in row.rows("requested_rewrite"):
            fact, question = _rewrite(rewrite), rewrite.text("question")
            key = keys.get((fact.subject, fact.answer))
            facts.append(
                evolve(
                    fact,
                    relation=key[1] if key else "",
                    key=key or fact.key,
                    aliases=aliases.get((question, fact.answer), ()),
                    paraphrases=(question,),
                )
            )
        if not facts or not row.texts("questions"):
            raise InputError("'requested_rewrite' and 'questions' must not be empty")
        case = Further(
            questions=row.texts("questions"),
            answer=row.text("new_answer"),
            aliases=row.texts("new_answer_alias"),
            outdated=row.texts("answer") + row.texts("answer_alias"),
            hops=hops,
        )
        edited = {fact.key for fact in facts}
        clozes = [hop.text("cloze", needed=False) for hop in row.rows("new_single_hops")]
        for (key, value), cloze in zip(hops, chain(clozes, repeat("")), strict=False):
            if key not in edited:
                prompt = cloze if key[0] in cloze else f"The {key[1]} of {key[0]} is"
                yield evolve(_edit(key[0], prompt, value, key), relation=key[1], unedited=True)
        # The case goes on its last edit, so that a limit never keeps it without all of its edits.
        yield from (*facts[:-1], evolve(facts[-1], further=(case,)))


def _chain(row: Row) -> Iterator[tuple[str, ...]]:
    triples = row.row("orig").get("new_triples_labeled")
    shaped = isinstance(triples, list) and all(isinstance(triple, list) for triple in triples)
    if not (shaped and triples and all(len(triple) == 3 for triple in triples)):
        raise InputError("'orig.new_triples_labeled' must be a list of [subject, relation, object]")
    for triple in triples:
        yield tuple(Row({"new_triples_labeled": x}).text("new_triples_labeled") for x in triple)


class Tofu(Reader):
    """Questions and answers, as in TOFU. A reply must hold the whole answer."""

    def recognises(self, fields: frozenset[str]) -> bool:
        others = {"object", "tail", "requested_rewrite", "haystack_sessions"}
        return fields >= {"question", "answer"} and not fields & others

    def facts(self, row: Row) -> Iterator[Fact]:
        question, answer = row.text("question"), row.text("answer")
        yield Fact(
            statement=as_sentence(f"{question} {answer}"),
            answer=answer,
            aliases=row.texts("paraphrased_answer"),
            outdated=row.texts("perturbed_answer"),
            key=(question,),
            question=question,
            paraphrases=row.texts("paraphrased_question"),
        )
