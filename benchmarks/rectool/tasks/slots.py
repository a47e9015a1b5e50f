"""The values that a request can ask for, each with a plain wording and its blurred ones.

A blurred wording carries its readings: the values that a sensible reader might take it to mean. None states its value:
a contradiction or a doubt describes it, and the reader has to work it out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from benchmarks.rectool.sandbox.world import DOMAINS, PARTS_OF_DAY, User
from benchmarks.rectool.tasks.task import CONTRADICTORY, IMPLICIT, UNCERTAIN, UNDERSPECIFIED, VAGUE


@dataclass(frozen=True)
class Scene:
    """Who asks, from where, and about what."""

    random: Random
    domain: str
    user: User
    landmark: str


@dataclass(frozen=True)
class Choice:
    value: Any
    plain: str
    blurs: dict[str, tuple[str, list]] = field(default_factory=dict)


Slot = Callable[[Scene], Choice]

# Two categories, and words that cover both.
_PAIRS = {
    ("headphones", "speaker"): "something for playing music",
    ("laptop", "tablet"): "some kind of portable computer",
    ("camera", "drone"): "some gear for shooting video",
    ("cafe", "bakery"): "somewhere for a morning treat",
    ("pizzeria", "noodle_bar"): "somewhere casual to eat",
    ("wine_bar", "pub"): "somewhere for a drink",
    ("park", "beach"): "somewhere outdoors",
    ("museum", "gallery"): "somewhere cultural",
    ("gym", "pool"): "somewhere to exercise",
}
_CATEGORY_HINTS = {
    "headphones": "something to listen on without waking the baby",
    "speaker": "something to fill the garden with music at a party",
    "laptop": "a machine to write code on during train rides",
    "tablet": "a touchscreen to sketch on from the sofa",
    "camera": "something better than my phone for wedding portraits",
    "drone": "a way to film the coast from above",
    "cafe": "somewhere to sit with a flat white",
    "bakery": "somewhere with fresh sourdough",
    "pizzeria": "somewhere that does a good margherita",
    "noodle_bar": "somewhere for a bowl of ramen",
    "wine_bar": "somewhere for a glass of Rioja",
    "pub": "somewhere for a pint and darts",
    "park": "somewhere to picnic under trees",
    "beach": "somewhere to build sandcastles",
    "museum": "somewhere to see fossils",
    "gallery": "somewhere to look at new paintings",
    "gym": "somewhere to lift weights",
    "pool": "somewhere to swim lengths",
}
# What it must be or have, and a circumstance that implies it.
_FEATURES = {
    "waterproof": ("be waterproof", "It will get rained on a lot."),
    "lightweight": ("be light", "I'll be carrying it up mountains."),
    "fast_charging": ("charge fast", "I only ever get ten minutes at a socket."),
    "repairable": ("be repairable", "I like to swap worn parts myself."),
    "wifi": ("have wifi", "I need to get online while I'm there."),
    "outdoor_seating": ("have tables outside", "It's too sunny to sit indoors."),
    "step_free": ("be step-free", "My father is coming in his wheelchair."),
    "dog_friendly": ("allow dogs", "My terrier goes everywhere with me."),
    "free_entry": ("be free to enter", "I can't pay for a ticket."),
    "parking": ("have parking", "I'll need to leave the car somewhere."),
    "child_friendly": ("suit children", "The toddlers are coming too."),
}
# Its name, and a worry that implies it.
_ASPECTS = {
    "battery": ("battery life", "lasting a long day away from a charger"),
    "durability": ("durability", "surviving how often I drop things"),
    "ease_of_use": ("ease of use", "not baffling someone who hates manuals"),
    "value": ("value for money", "not leaving you feeling overcharged"),
    "food": ("the food", "pleasing a very picky eater"),
    "service": ("the service", "not keeping you waiting to order"),
    "atmosphere": ("the atmosphere", "setting the mood for a first date"),
    "cleanliness": ("cleanliness", "not upsetting someone who hates grime"),
    "safety": ("safety", "going alone without looking over your shoulder"),
    "staff": ("the staff", "helping out a lost newcomer"),
}


def category(scene: Scene) -> Choice:
    value = scene.random.choice(DOMAINS[scene.domain].categories)
    pair = next(pair for pair in _PAIRS if value in pair)
    other = pair[1 - pair.index(value)]
    blurs = {
        UNDERSPECIFIED: (_PAIRS[pair], [value, other]),
        UNCERTAIN: (f"{_CATEGORY_HINTS[value]} (or maybe {_CATEGORY_HINTS[other]}, I can't decide)", [value, other]),
        IMPLICIT: (_CATEGORY_HINTS[value], [value]),
    }
    return Choice(value, _a(value), blurs)


def _a(name: str) -> str:
    return name if name == "headphones" else f"a {name.replace('_', ' ')}"


def web_query(scene: Scene) -> Choice:
    def query(name: str) -> str:
        return f"{name.replace('_', ' ')} guide" + ("" if scene.domain == "electronics" else f" {scene.user.city}")

    topic = category(scene)
    blurs = {kind: (text, list(map(query, readings))) for kind, (text, readings) in topic.blurs.items()}
    return Choice(query(topic.value), topic.plain, blurs)


def feature(scene: Scene) -> Choice:
    value, other = scene.random.sample(DOMAINS[scene.domain].features, 2)
    must, hint = _FEATURES[value]
    blurs = {
        CONTRADICTORY: (f"I'd say it only has to {_FEATURES[other][0]}, but forget that. {hint}", [value]),
        UNCERTAIN: (f"One of two things matters, I'm torn which. {hint} Or: {_FEATURES[other][1]}", [value, other]),
        IMPLICIT: (hint, [value]),
    }
    return Choice(value, f"It must {must}.", blurs)


def aspect(scene: Scene) -> Choice:
    value, other = scene.random.sample(DOMAINS[scene.domain].aspects, 2)
    name, hint = _ASPECTS[value]
    blurs = {
        UNDERSPECIFIED: ("whatever matters most", [value, *(a for a in DOMAINS[scene.domain].aspects if a != value)]),
        CONTRADICTORY: (f"{hint} (I keep saying only {_ASPECTS[other][0]} counts, but not this time)", [value]),
        UNCERTAIN: (f"{hint}, or possibly {_ASPECTS[other][1]}, I'm not sure", [value, other]),
        IMPLICIT: (hint, [value]),
    }
    return Choice(value, name, blurs)


def part_of_day(scene: Scene) -> Choice:
    value, other = scene.random.sample(list(PARTS_OF_DAY), 2)
    hints = {"morning": "right after breakfast", "afternoon": "between lunch and tea", "evening": "once it gets dark"}
    blurs = {
        UNDERSPECIFIED: ("at some point", [value, *(part for part in PARTS_OF_DAY if part != value)]),
        CONTRADICTORY: (f"{hints[value]} (I'm really more of a person for the {other}, but still)", [value]),
        UNCERTAIN: (f"{hints[value]}, or it might be {hints[other]}", [value, other]),
        IMPLICIT: (hints[value], [value]),
    }
    return Choice(value, f"in the {value}", blurs)


def mode(scene: Scene) -> Choice:
    ways = {"walk": "on foot", "bike": "by bike", "drive": "by car"}
    hints = {"walk": "with only my own two legs", "bike": "if I pedal", "drive": "with me behind the wheel"}
    value, other = scene.random.sample(list(ways), 2)
    blurs = {
        CONTRADICTORY: (f"{hints[value]} (I'd much rather go {ways[other]}, but can't)", [value]),
        UNCERTAIN: (f"{hints[value]}, or maybe {hints[other]}", [value, other]),
        IMPLICIT: (hints[value], [value]),
    }
    return Choice(value, ways[value], blurs)


def _amount(
    plain: str, worded: str, despite: str, unstated: str, options: dict[Any, tuple[str, list, str, str]]
) -> Slot:
    """A number. Each option has vague words, their other readings, a circumstance that implies it, and a riddle.

    The riddle has one reading. `worded` and `despite` take a riddle, where `plain` takes the number.
    """

    def slot(scene: Scene) -> Choice:
        value, other = scene.random.sample(list(options), 2)
        vague, near, hint, riddle = options[value]
        either = f"{riddle} (or maybe {options[other][3]}, I keep changing my mind)"
        blurs = {
            UNDERSPECIFIED: (unstated, [value, *(option for option in options if option != value)]),
            CONTRADICTORY: (despite.format(riddle), [value]),
            VAGUE: (vague, [value, *near]),
            UNCERTAIN: (worded.format(either), [value, other]),
            IMPLICIT: (hint, [value, *near]),
        }
        return Choice(value, plain.format(value), blurs)

    return slot


max_price = _amount(
    "My limit in dollars is {}.",
    "I can spend {}.",
    "I want top of the line, a $900 one really, yet I can't go over {}.",
    "I do have a budget, though I haven't put a number on it.",
    {
        150: (
            "It should be pretty cheap.",
            [120, 200],
            "I'm paying with three $50 gift cards.",
            "a third of my $450 bonus",
        ),
        300: (
            "I can spend a few hundred.",
            [250, 400],
            "I've put aside $100 a month for three months.",
            "a year of saving $25 a month",
        ),
        600: (
            "I can spend a fair amount, nothing crazy.",
            [500, 700],
            "Two of us are chipping in $300 each.",
            "what is left of $1,000 after my $400 rent",
        ),
    },
)
max_price_level = _amount(
    "On a price scale of 1 to 4, my limit is {}.",
    "For price, my limit is {}.",
    "I'd love something lavish, yet I can't go above {}.",
    "Price does matter.",
    {
        1: ("It should be really cheap.", [2], "I'm a student and it's the end of the month.", "the lowest price band"),
        2: ("Nothing too pricey.", [3], "It's an ordinary weekday, not a celebration.", "the band above the cheapest"),
    },
)
max_days = _amount(
    "with the wait in days no more than {}",
    "by {}",
    "in no rush at all, as long as it's by {}",
    "in time",
    {
        2: ("really soon", [1, 3], "before I fly out the day after tomorrow", "the day after tomorrow"),
        7: ("within a week or so", [6, 9], "for a birthday this time next week", "this time next week"),
    },
)
hour = _amount(
    "when the 24-hour clock says {}",
    "{}",
    "at any time, so long as it's {}",
    "when I get there",
    {
        8: ("fairly early", [7, 9], "before I start work at nine", "four hours before noon"),
        21: ("quite late", [20, 22], "when the film lets out at nine tonight", "three hours before midnight"),
    },
)
min_rating = _amount(
    "a star average of at least {}",
    "an average of at least {}",
    "an average of at least {} (not that I believe in stars)",
    "enough stars",
    {
        3.8: ("a fairly decent score", [3.5, 4], "a score that wouldn't embarrass me", "76% of the five stars"),
        4: ("really good scores", [4.1, 4.2], "a score that would impress my boss", "one star short of perfect"),
    },
)
min_reviews = _amount(
    "a review total of at least {}",
    "a review total of at least {}",
    "at least {} reviews (much as I love an undiscovered gem)",
    "enough reviews",
    {
        36: (
            "a few dozen reviews",
            [24, 40],
            "enough reviews that the owner's family can't have written them all",
            "three dozen",
        ),
        60: ("loads of reviews", [50, 70], "so many reviews that I won't be anyone's guinea pig", "five dozen"),
    },
)
radius_km = _amount(
    "with the distance in km no more than {}",
    "no further than {}",
    "no further than {} (I like to roam far, but not today)",
    "around here",
    {
        1.5: ("pretty close by", [1, 2], "that I can reach in a twenty-minute stroll", "a quarter of my 6 km jog"),
        3: ("not too far away", [2.5, 4], "that I can reach in a twelve-minute cycle", "a third of my 9 km commute"),
    },
)
