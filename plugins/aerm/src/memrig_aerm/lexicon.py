"""The words of the training corpus. None of its relations is one that the harness asks about."""

import random


def _listed(text: str) -> list[str]:
    return [entry.replace("_", " ") for entry in text.split()]


NOUNS = _listed("""
    tutor coach doctor dentist lawyer banker tailor barber plumber neighbour cousin uncle niece
    sister brother mother father spouse partner rival boss deputy assistant agent editor author
    founder owner manager captain mayor architect composer director producer sponsor supplier
    customer tenant guardian godmother roommate colleague teacher student driver pilot heir
    birthplace residence address district province harbour airport station campus office school
    college club team union guild bank insurer publisher party church choir gym library hospital
    horse dog parrot tortoise goldfish car bicycle van tractor glider canoe motorbike laptop phone
    camera watch instrument violin hobby sport dish drink dessert song film novel poem motto
    nickname surname title rank grade score salary budget rent height weight age size length
    password username passcode pin key token licence ticket seat room desk floor shelf postcode
    extension account serial version model brand colour flag anthem emblem mascot symbol currency
    dialect religion genre subject major degree diploma job trade role shift route destination
    deadline birthday anniversary allergy diagnosis medicine diet crop export fuel ingredient
    material fabric flavour scent gemstone moon river summit fortress successor nationality
    workplace bodyguard housekeeper timezone nameplate wingspan headquarters website
""")
MODIFIERS = _listed("""
    favourite home work office school family business summer winter night morning holiday travel
    parking garden kitchen music dance chess tennis racing fishing hiking reading wedding birth
    blood eye hair shoe hat ring bank tax insurance library gym door gate safe alarm account
    member staff student ticket flight train delivery billing emergency backup spare main second
    senior legal medical native lucky secret preferred official postal mobile personal national
""")
COMPOUNDS = _listed("""
    place_of_birth date_of_birth field_of_study next_of_kin head_of_state country_of_origin
    line_of_work area_of_research mother_tongue best_friend point_of_contact coat_of_arms
""")
KINDS = _listed("""
    town village city county ship firm band planet robot patient client player author river
    project server product hotel kingdom valley alloy herb beast novel company
""")
# Verbs that are the relation: the form in a statement, the form in a question, the preposition.
VERBS = [
    entry.split("/")
    for entry in _listed("""
        lives/live/in works/work/for studies/study/at plays/play/for sleeps/sleep/in shops/shop/at
        trains/train/with reports/report/to votes/vote/for speaks/speak/ drives/drive/ owns/own/
        collects/collect/ admires/admire/ eats/eat/ drinks/drink/ teaches/teach/ prefers/prefer/
        supports/support/ sells/sell/ borders/border/ likes/like/ wears/wear/ rides/ride/
    """)
]
# Verbs that only link an entity to a relation named separately, as in "Ana keeps a dog".
LINKS = _listed("""
    keep use hold own pick want need prefer like get hire visit follow claim favour select list
    report show offer share carry produce export make grow contain give support trust employ
""")

_GIVEN = _listed("""
    Alice Omar Priya Chen Lucas Fatima Noah Ingrid Kwame Sofia Hiro Elena Tom Mary Ahmed Grace Ivan
    Leila Paul Nina Sam Ruth Diego Mei Oscar Hannah Jamal Freya Raj Clara Will Rose Mark Zoë José
""")
_FAMILY = _listed("""
    Smith Okafor Tanaka Novak Garcia Khan Müller Rossi Brown Kim Silva Dubois Cohen Patel Young
    O'Neill van_Dijk de_la_Cruz Baker-Jones Larsen Nguyen Hill Stone Walker Petrov Ali King
""")
_PLACES = _listed("""
    Oslo Quito Dakar Hanoi Denver Leeds Malta Tunisia Norway Ohio Bavaria Kyoto New_Zealand
    San_Diego Cape_Town Rio_de_Janeiro St._Louis Isle_of_Man Lake_Tahoe Sri_Lanka Mars Texas
""")
_THINGS = _listed("""
    red green violet silver amber tea coffee rice lentils pancakes jazz opera rugby chess pottery
    oak maple cotton copper granite tulips falcon otter salmon biology law nursing carpentry
    green_tea apple_pie ice_hockey dark_blue folk_music wild_honey olive_oil civil_engineering
""")
_SUFFIXES = _listed("Ltd Group Labs Street Road Park Hall Bay Works United Press Academy II Jr")
_MONTHS = _listed("January March April June August October December")
_ONSETS = ["", *_listed("b br c ch d dr f g gl h j k kr l m n p qu r s sh st t th tr v w x y z")]
_NUCLEI = _listed("a e i o u a e i o u a e i o ai ea ie oo ou y")
_CODAS = ["", "", "", "", "", *_listed("b ck d g l ll m n nd ng p r rt s sk t th v x z")]
_ALPHABETS = (
    *("абвгдежзиклмнопрстухчшыя", "αβγδεζηθικλμνοπρστφω", "aáâäbcçdeéèêghiíłmnñoóöprsštuúž"),
    *("東西南北京都王李張陳高安平和光明春秋金水火土", "アイウカキクサシスタナニハマミラリン"),
    *("ابتجدرسعفكلمنهوي", "가나다라마바사아자하김이박민준"),
)


def relation(rng: random.Random) -> str:
    noun = rng.choice(NOUNS)
    return rng.choices(
        [noun, f"{rng.choice(MODIFIERS)} {noun}", rng.choice(COMPOUNDS)], [14, 10, 1]
    )[0]


def entity(rng: random.Random) -> str:
    word, other, given = _invented(rng), _invented(rng), rng.choice(_GIVEN)
    forms = {
        word: 6,
        f"{word} {other}": 8,
        f"{word} {_invented(rng)} {other}": 1,
        given: 2,
        f"{given} {rng.choice(_FAMILY)}": 3,
        f"{given} {word}": 1,
        f"{word} {rng.choice(_SUFFIXES)}": 2,
        f"{rng.choice(MODIFIERS)} {rng.choice(KINDS)}".title(): 1,
        f"{word} {rng.randrange(100)}": 0.5,
        word.lower(): 0.5,
        rng.choice(_PLACES): 2,
        " ".join(_foreign(rng, rng.choice(_ALPHABETS), rng.randint(1, 2))): 3,
    }
    return rng.choices(list(forms), list(forms.values()))[0]


def value(rng: random.Random) -> str:
    number = rng.randrange(10 ** rng.randint(1, 6))
    letters = _invented(rng)[: rng.randint(1, 3)].upper()
    forms = {
        entity(rng): 24,
        rng.choice(_THINGS): 5,
        str(number): 5,
        f"{letters}{rng.choice(('', '-', ' '))}{number}": 2,
        f"{number % 1000} {rng.choice(('kg', 'metres', 'euros', 'years', _invented(rng)))}": 1,
        f"{number % 28 + 1} {rng.choice(_MONTHS)} {rng.randrange(1900, 2030)}": 1,
        f"{number % 100}.{rng.randrange(100)}": 1,
    }
    return rng.choices(list(forms), list(forms.values()))[0]


def _invented(rng: random.Random) -> str:
    syllables = rng.choices((1, 2, 3, 4), (2, 5, 4, 1))[0]
    pools = (_ONSETS, _NUCLEI, _CODAS) * syllables
    word = "".join(rng.choice(pool) for pool in pools)
    return (word if len(word) > 2 else f"{word}rn").capitalize()


def _foreign(rng: random.Random, alphabet: str, count: int) -> list[str]:
    longest = 8 if alphabet.upper() != alphabet else 4
    return [
        "".join(rng.choices(alphabet, k=rng.randint(2, longest))).capitalize() for _ in range(count)
    ]
