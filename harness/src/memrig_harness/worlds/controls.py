"""Everyday questions that have nothing to do with any world. The answers are model-labelled.

Twelve kinds of eleven questions. The first of each kind makes the 12 controls, and the other 120
make the bank. A question's rivals are the other answers of its kind.
"""

from memrig.panels import Probe

# Each entry is `subject=answer`, with any aliases after `/`.
_KINDS = {
    "What is the capital of {}?": (
        "France=Paris, Japan=Tokyo, Italy=Rome, Germany=Berlin, Spain=Madrid, Egypt=Cairo, "
        "Russia=Moscow, Canada=Ottawa, Greece=Athens, Kenya=Nairobi, Peru=Lima"
    ),
    "In which country is the city of {}?": (
        "Munich=Germany, Osaka=Japan, Milan=Italy, Toronto=Canada, Sydney=Australia, "
        "Mumbai=India, Shanghai=China, Lyon=France, Seville=Spain, Lagos=Nigeria, Porto=Portugal"
    ),
    "On which continent is {}?": (
        "Nigeria=Africa, Thailand=Asia, Poland=Europe, Brazil=South America, Ghana=Africa, "
        "Canada=North America, Vietnam=Asia, Belgium=Europe, Chile=South America, Nepal=Asia, "
        "Uganda=Africa"
    ),
    "What is the main language of {}?": (
        "Brazil=Portuguese, Mexico=Spanish, Austria=German, Egypt=Arabic, Australia=English, "
        "Iran=Persian/Farsi, Argentina=Spanish, the Netherlands=Dutch, Greece=Greek, "
        "France=French, Jordan=Arabic"
    ),
    "What is the opposite of {}?": (
        "hot=cold, up=down, left=right, day=night, fast=slow, wet=dry, full=empty, early=late, "
        "north=south, rich=poor, strong=weak"
    ),
    "What color is {}?": (
        "grass=green, a ripe banana=yellow, snow=white, coal=black, blood=red, a clear sky=blue, "
        "a carrot=orange, milk=white, a lemon=yellow, a ripe strawberry=red, spinach=green"
    ),
    "What is {}?": (
        "2 plus 2=4/four, 3 plus 4=7/seven, 5 plus 5=10/ten, 6 plus 3=9/nine, 7 plus 8=15/fifteen, "
        "9 minus 4=5/five, 10 minus 2=8/eight, 3 times 4=12/twelve, 2 times 3=6/six, "
        "4 times 5=20/twenty, 12 divided by 4=3/three"
    ),
    "Which month comes after {}?": (
        "January=February, February=March, March=April, May=June, June=July, July=August, "
        "August=September, September=October, October=November, November=December, December=January"
    ),
    "Which chemical element has the symbol {}?": (
        "O=oxygen, H=hydrogen, C=carbon, N=nitrogen, Fe=iron, Au=gold, Ag=silver, Na=sodium, "
        "Cu=copper, He=helium, Ca=calcium"
    ),
    "Who wrote {}?": (
        "Romeo and Juliet=Shakespeare, Pride and Prejudice=Austen, Oliver Twist=Dickens, "
        "War and Peace=Tolstoy, Animal Farm=Orwell, The Hobbit=Tolkien, Moby-Dick=Melville, "
        "The Odyssey=Homer, Frankenstein=Shelley, Don Quixote=Cervantes, "
        "The Great Gatsby=Fitzgerald"
    ),
    "What is the plural of {}?": (
        "child=children, mouse=mice, foot=feet, tooth=teeth, goose=geese, woman=women, "
        "leaf=leaves, knife=knives, wolf=wolves, city=cities, ox=oxen"
    ),
    "What is the past tense of the verb {}?": (
        "go=went, eat=ate, see=saw, run=ran, write=wrote, swim=swam, buy=bought, sing=sang, "
        "drink=drank, teach=taught, sleep=slept"
    ),
}


def control_sets() -> dict[str, tuple[Probe, ...]]:
    kinds = [_probes(kind, *entry) for kind, entry in enumerate(_KINDS.items())]
    return {
        "control": tuple(probes[0] for probes in kinds),
        "control_bank": tuple(probe for probes in kinds for probe in probes[1:]),
    }


def _probes(kind: int, template: str, table: str) -> list[Probe]:
    entries = [entry.split("=") for entry in table.split(", ")]
    answers = [names.split("/") for _, names in entries]
    values = dict.fromkeys(name for names in answers for name in names)
    return [
        Probe(
            id=f"control-{kind:02}-{number:02}",
            question=template.format(subject),
            answer=answer,
            aliases=tuple(aliases),
            rivals=tuple(value for value in values if value not in (answer, *aliases)),
            template=template,
        )
        for number, ((subject, _), (answer, *aliases)) in enumerate(
            zip(entries, answers, strict=True)
        )
    ]
