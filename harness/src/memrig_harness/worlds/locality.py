"""Telling a prompt that an edit should leave alone from one that asks for the edit."""

from collections import defaultdict
from collections.abc import Iterable

from memrig import NameIndex, names, words
from memrig.readers import Fact, Neighbour


class Edits:
    def __init__(self, facts: Iterable[Fact]) -> None:
        self._subjects, self._questions = NameIndex(), set[tuple[str, ...]]()
        self._new_answers = defaultdict(set)
        """By a subject and any of its answers, old or new."""
        for fact in facts:
            subject = self._subjects.add(fact.subject)
            self._questions.update(map(words, filter(None, [fact.question])))
            for answer in (fact.answer, *fact.aliases, *fact.outdated):
                self._new_answers[subject, words(answer)].add(fact.answer)

    def answer(self, neighbour: Neighbour) -> bool:
        """Whether it is an edit's own question, or has an edit's subject and one of its answers.

        A prompt that names the new answer asks for another: "X's job, which is not baker, is".
        """
        prompt = neighbour.prompt
        return words(prompt) in self._questions or any(
            not names(prompt, new)
            for subject, _, _ in self._subjects.find(prompt)
            for answer in neighbour.answers
            for new in self._new_answers.get((subject, words(answer)), ())
        )
