"""The current records, by the subject that they are about."""

from collections import defaultdict
from collections.abc import Iterable

from memrig import NameIndex, Record

Group = list[Record]
"""A key's current records: one, or a list of values."""
Subject = tuple[str, ...]
"""A name's words. Records without a triple have the empty one."""


class Subjects:
    def __init__(self) -> None:
        self.names = NameIndex()
        self._groups: dict[Subject, dict[object, Group]] = defaultdict(dict)
        self._subject_of: dict[object, Subject] = {}

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            key = record.key or record.id
            earlier = self._groups[self._subject_of.get(key, ())].pop(key, [])
            subject = self.names.add(record.triple.subject) if record.triple else ()
            self._groups[subject][key] = [*earlier, record] if record.adds else [record]
            self._subject_of[key] = subject

    def about(self, subject: Subject) -> list[Group]:
        """The latest first, so that it wins a tie."""
        return [*reversed(self._groups.get(subject, {}).values())]
