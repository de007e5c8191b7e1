"""Splits text into clauses, and separates content words from function words."""

import re

from memrig import words

_CLAUSE = re.compile(
    r"""(?:
          \b (?: Dr | Mr | Mrs | Ms | Mt | Prof | St | [A-Z] ) \.
        | [^,;.!?()\n，；。！？、（）]
        | (?<=\d) , (?=\d) | \. (?=\w)      # 1,200 and 3.5 and example.org
        )+""",  # noqa: RUF001
    re.VERBOSE,
)
FUNCTION_WORDS = frozenset(
    words(
        """
        a an the this that these those some any each every all both either neither no not nor
        i me my mine you your yours he him his she her hers it its we us our ours they them their
        theirs one ones who whom whose what which where when why how there here
        am is are was were be been being do does did done have has had having
        can could may might must shall should will would s t d m ll re ve
        of in on at to for from by with without about as into onto over under up down out off
        and or but if so than then because while also too very just now please
        """
    )
)


def clauses(text: str) -> list[str]:
    return [clause for piece in _CLAUSE.findall(text) if (clause := piece.strip())]


def content(atoms: tuple[str, ...]) -> list[str]:
    return [atom for atom in atoms if atom not in FUNCTION_WORDS]
