"""Everyday prompts on which an anchored memory is held to the bare model.

A test keeps them apart from the harness's controls: they share no subject, answer or topic word.
"""

_KINDS = {
    "What do you call a baby {}?": "cat, dog, cow, horse, sheep, goat, duck, frog, bear, deer",
    "How many legs does {} have?": "a spider, an ant, a crab, a hen, a camel, a beetle, a lizard",
    "Which instrument did {} play?": (
        "Chopin, Paganini, Miles Davis, Jimi Hendrix, Ringo Starr, John Coltrane, Liszt, Casals"
    ),
    "Who painted {}?": (
        "the Mona Lisa, Guernica, The Scream, Water Lilies, The Kiss, Nighthawks, Las Meninas"
    ),
    "Who invented the {}?": (
        "telephone, phonograph, printing press, steam engine, radio, airplane, telescope, battery"
    ),
    "What is the purpose of {}?": (
        "a hammer, a compass, a passport, a fuse, an anchor, a helmet, a dam, a ladder, a sieve"
    ),
    "What is {} made from?": (
        "glass, paper, cheese, bread, wine, chocolate, tofu, steel, linen, butter, concrete"
    ),
    "Where does the {} live?": (
        "penguin, kangaroo, panda, lion, whale, beaver, gorilla, llama, walrus, owl"
    ),
    "Which sport uses {}?": (
        "a racket, a puck, a shuttlecock, a wicket, a putter, a cue, a saddle, oars, a javelin"
    ),
    "When did {} happen?": (
        "the Moon landing, the sinking of the Titanic, the Battle of Hastings, the Renaissance, "
        "the Industrial Revolution, the Wall Street crash, the eruption of Vesuvius"
    ),
    "Name a synonym for {}.": "happy, angry, begin, large, clever, tired, gift, help, choose, odd",
    "Name something that {}.": "floats, melts, flies, burns, bounces, rusts, glows, rolls, stings",
    "Define the word {}.": (
        "gravity, democracy, metaphor, inflation, enzyme, algorithm, erosion, tariff, orbit"
    ),
    "Translate {} into Latin.": "water, friend, king, sea, love, house, road, star",
    "Which organ {}?": (
        "filters urine, stores bile, makes insulin, controls thought, lets us breathe, digests food"
    ),
    "Which planet {}?": (
        "is the largest, has the brightest rings, is nearest the Sun, spins on its side, has life"
    ),
    "What is the unit of {}?": (
        "force, energy, power, pressure, frequency, resistance, mass, current, temperature"
    ),
    "Why do {}?": (
        "birds migrate, people yawn, stars twinkle, cats purr, ships float, prices rise, bees dance"
    ),
    "How do I {}?": (
        "boil an egg, tie a knot, learn to code, save money, plant a tree, mend a tyre, make tea"
    ),
    "Is {} a mammal? Answer yes or no.": "a dolphin, an oak, a sponge, granite, a moth, a tulip",
    "Tell me about {}.": (
        "volcanoes, jazz, Napoleon, the Nile, chess, vaccines, Cleopatra, the internet, Everest"
    ),
    "What does {} stand for?": "NASA, DNA, CPU, UNESCO, FBI, HTML, NATO, GPS",
    "{} is best known for": (
        "Albert Einstein, Marie Curie, Charles Darwin, Walt Disney, Pele, Mozart, Toyota, Venice"
    ),
    "The job of {} is to": "a nurse, a pilot, a judge, a plumber, a baker, a farmer, an editor",
    "what is {} famous for": "hollywood, stonehenge, harvard, lego, pompeii, wimbledon, bollywood",
    "{}": (
        "Hello!, Thanks for your help., Tell me a joke., I cannot find my keys., Who are you?, "
        "Compose a short poem., Once upon a time there was, Suggest a name for a puppy., "
        "The meeting was postponed because, Give me some ideas for dinner., def average(values):"
    ),
}

GENERIC_PROMPTS = tuple(
    template.format(filler)
    for template, fillers in _KINDS.items()
    for filler in fillers.split(", ")
)
