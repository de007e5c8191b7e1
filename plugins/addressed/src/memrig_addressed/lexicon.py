"""The relations and names that the shared parts learn from. No evaluation world has any of them."""

import random
from typing import NamedTuple

# question word | nouns for it | kinds of value | verbs, as base/past
# A verb after < is done to the subject by the value, and one after @ is done to it at the value.
# Any other is done by the subject. Neighbours in the list are the hardest to tell apart.
_RELATIONS = """
who | dentist, dental surgeon | clinic, doctor | < treat/treated, examine/examined
who | barber, hairdresser, stylist | salon, person | < shave/shaved, trim/trimmed
who | accountant, bookkeeper, auditor | office, person | < audit/audited, check/checked
who | lawyer, attorney, solicitor | practice, counsel | < defend/defended, advise/advised
who | gardener, groundskeeper | person, crew | < weed/weeded, tend/tended
who | cleaner, janitor, housekeeper | agency, person | < clean/cleaned, scrub/scrubbed
who | mechanic, repairer, technician | garage, workshop | < repair/repaired, fix/fixed, mend/mended
when | repair date, day of the repair | day, year | @ repair/repaired, fix/fixed
where | repair site, place of repair | yard, town | @ repair/repaired, mend/mended
how much | repair bill, cost of the repair | sum, price | @ repair/repaired, fix/fixed
who | insurer, underwriter | broker, society | < insure/insured, cover/covered
who | inspector, examiner, reviewer | board, official | < inspect/inspected, review/reviewed
when | inspection year, date of inspection | year, month | @ inspect/inspected, review/reviewed
where | place of inspection, inspection site | port, district | @ inspect/inspected
who | caterer, cook, chef | kitchen, restaurant | < cater/catered, serve/served
who | courier, carrier, shipper | service, driver | < deliver/delivered, transport/transported
when | delivery day, time of delivery | day, week | @ deliver/delivered
where | delivery address, drop-off point | street, building | @ deliver/delivered, unload/unloaded
how many | number of deliveries, delivery count | total, figure | receive/received
who | babysitter, nanny, carer | person, nursery | < mind/minded, babysit/babysat
who | rescuer, saviour | person, crew | < rescue/rescued, save/saved
where | rescue location, scene of the rescue | coast, island | @ rescue/rescued, save/saved
when | year of rescue, rescue date | year, decade | @ rescue/rescued, save/saved
who | thief, robber | gang, criminal | < steal/stole, rob/robbed
who | buyer, purchaser, customer | client, shop | < buy/bought, purchase/purchased
when | purchase date, year of purchase | year, date | @ buy/bought, purchase/purchased
where | place of purchase, point of sale | market, city | @ buy/bought, purchase/purchased
how much | purchase price, cost | sum, price | @ buy/bought, purchase/purchased
who | guard, protector, watchman | patrol, officer | < guard/guarded, protect/protected
who | tailor, dressmaker | shop, person | < dress/dressed, clothe/clothed
who | valuer, appraiser | expert, dealer | < appraise/appraised, value/valued
how much | valuation, estimated worth | sum, figure | @ appraise/appraised, value/valued
when | valuation date, year of appraisal | year, day | @ appraise/appraised, value/valued
who | pen pal, correspondent | friend, person | write to/wrote to, contact/contacted
who | neighbour, next-door resident | person, household | greet/greeted, wave to/waved to
who | chess rival, opponent, adversary | player, person | challenge/challenged, oppose/opposed
who | dance partner, dancing companion | dancer, person | dance with/danced with
who | idol, hero, role model | celebrity, person | admire/admired, look up to/looked up to
who | creditor, lender | bank, person | owe/owed, borrow from/borrowed from
who | godson | boy, child | sponsor/sponsored
who | goddaughter | girl, child | spoil/spoiled
who | waiter | man, server | tip/tipped
who | waitress | woman, server | thank/thanked
who | seller, vendor | trader, shop | < sell/sold, auction/auctioned
who | bidder, buyer at auction | trader, shop | < bid for/bid for
what | import, incoming goods | product, goods | import/imported
what | export, outgoing goods | product, goods | export/exported
what | input, intake | signal, data | receive/received, accept/accepted
what | output, result | signal, data | transmit/transmitted, return/returned
what | breakfast, morning meal | food, dish | eat/ate, munch/munched
what | lunch, midday meal | food, dish | lunch on/lunched on, snack on/snacked on
what | dinner, evening meal | food, dish | dine on/dined on, feast on/feasted on
what | favourite drink, usual beverage | drink, tea | drink/drank, sip/sipped
what | allergy, intolerance | allergen, substance | react to/reacted to, avoid/avoided
what | phobia, greatest fear | thing, terror | fear/feared, dread/dreaded
what | hobby, pastime | activity, craft | enjoy/enjoyed, practise/practised
what | uniform, outfit, costume | garment, clothing | wear/wore, put on/put on
what | bicycle, bike | model, brand | ride/rode, pedal/pedalled
what | crop, harvest | plant, vegetable | sow/sowed, cultivate/cultivated
what | fuel, power source | gas, energy | burn/burned, consume/consumed
what | cargo, load | goods, material | carry/carried, haul/hauled
what | scent, smell, odour | perfume, fragrance | smell of/smelled of, reek of/reeked of
what | flavour, taste | spice, seasoning | taste of/tasted of, savour of/savoured of
what | prey, quarry | insect, game | hunt/hunted, catch/caught
what | filling, stuffing, contents | ingredient, substance | contain/contained, hold/held
what | ringtone, alarm sound | tune, melody | hum/hummed, whistle/whistled
what | password, passphrase | word, secret | type/typed, log in with/logged in with
what | hoard, stash | item, object | stockpile/stockpiled, gather/gathered
what | medicine, prescription, medication | drug, pill | swallow/swallowed, depend on/depended on
what | lubricant, grease | oil, fluid | < lubricate/lubricated, grease/greased
what | wrapping, packaging | paper, fabric | < wrap/wrapped, enclose/enclosed
what | pest, parasite | beetle, bug | < infest/infested, attack/attacked
what | antidote, remedy, cure | herb, potion | < cure/cured, heal/healed
what | trigger, stimulus | signal, event | < activate/activated, start/started
what | shoe size, boot size | size, fitting | fit into/fitted into, step into/stepped into
what | hat size, cap size | size, measurement | order/ordered, request/requested
what | roof colour, shade of the roof | colour, paint | top off with/topped off with
what | fence colour, shade of the fence | colour, paint | border with/bordered with
how much | subscription, monthly fee | price, amount | charge/charged, cost/cost
how much | weight, heaviness | figure, amount | weigh/weighed, balance/balanced
how much | upper limit, maximum | figure, bound | peak at/peaked at
how much | lower limit, minimum | figure, bound | bottom out at/bottomed out at
how much | profit, gain | sum, amount | earn/earned, gain/gained
how much | loss, deficit | sum, amount | lose/lost, waste/wasted
how many | number of windows, window count | total, quantity | glaze/glazed
how many | number of stairs, step count | total, quantity | climb/climbed
how long | nap length, duration of the nap | span, period | nap/napped, doze/dozed
how far | walking distance, range on foot | distance, stretch | walk/walked, stroll/strolled
how high | jump height, leap | height, mark | jump/jumped, leap/leaped
where | parking spot, parking place | street, bay | park in/parked in, stop in/stopped in
where | hiding place, hideout | cave, room | hide in/hid in, shelter in/sheltered in
where | holiday spot, vacation destination | resort, beach | travel to/travelled to, visit/visited
where | place of storage, storeroom | warehouse, depot | rest in/rested in, sit in/sat in
where | place of exile, refuge | province, region | flee to/fled to, escape to/escaped to
where | summer camp | site, field | summer at/summered at
where | winter camp | site, field | winter at/wintered at
where | entrance, way in | gate, side | enter by/entered by
where | exit, way out | gate, side | leave by/left by
when | arrival, time of arrival | hour, time | arrive at/arrived at
when | departure, time of departure | hour, time | depart at/departed at
where | gym, fitness club | hall, venue | exercise at/exercised at, train at/trained at
where | nesting site, nest | tree, cliff | nest in/nested in, roost in/roosted in
when | bedtime, time of sleep | hour, time | sleep at/slept at, retire at/retired at
when | time of waking, wake-up time | hour, time | wake at/woke at, rise at/rose at
when | date of expiry, expiration date | day, month | expire on/expired on, lapse on/lapsed on
when | date of renewal, renewal date | day, year | renew on/renewed on, restart on/restarted on
when | flowering season, blooming period | month, season | bloom in/bloomed in
"""
SORTS = ("village", "machine", "gadget", "barge", "farm", "bakery", "pupil", "guest", "statue")
"""What a subject may be called beside its name."""
PORTIONS = ("sample", "piece", "batch", "jar", "copy", "photo", "unit", "bit", "crate")
_SOUNDS = (
    ("br", "ch", "dr", "fl", "gr", "h", "j", "kw", "pl", "qu", "sh", "sk", "th", "tr", "wh", "x"),
    ("a", "ae", "e", "ei", "i", "o", "oo", "ou", "u"),
)
_SCRIPTS = "αβγδεζηθλμξπ", "бвгджзклмпф", "àçèêîñôùœšž", "光土火水金竜空虎", "0123456789"


class Relation(NamedTuple):
    asks: str
    nouns: list[str]
    sorts: list[str]
    voice: str
    """<, @ or nothing."""
    verbs: list[list[str]]


def _parsed(line: str) -> Relation:
    asks, nouns, sorts, verbs = line.split(" | ")
    forms = [verb.split("/") for verb in verbs.lstrip("<@ ").split(", ")]
    voice = verbs[0] if verbs[0] in "<@" else ""
    return Relation(asks, nouns.split(", "), sorts.split(", "), voice, forms)


RELATIONS = [_parsed(line) for line in _RELATIONS.strip().splitlines()]


def name(rng: random.Random) -> str:
    def word() -> str:
        return "".join(rng.choice(sounds) for sounds in _SOUNDS * rng.randint(1, 2)) + rng.choice(
            "cnlw"
        )

    return " ".join(word().capitalize() for _ in range(rng.choice((1, 2, 2))))


def figure(rng: random.Random, relation: Relation) -> str | None:
    """A random number as this relation's value, or None. Times and amounts mostly get one."""
    counted = relation.asks.startswith(("when", "how"))
    likelihood = 0.8 if counted else 0.1 if relation.asks == "what" else 0.01
    return str(rng.randrange(3000)) if rng.random() < likelihood else None


def value(rng: random.Random) -> str:
    """Of many kinds, so that the reader learns to steer to any token."""
    if (draw := rng.random()) < 0.2:
        return "".join(rng.choices(rng.choice(_SCRIPTS), k=rng.randint(2, 4)))
    return rng.choice(rng.choice(RELATIONS).nouns) if draw < 0.35 else name(rng)
