"""Each tool as a building block of a workflow: what it takes from other steps, what it gives, and how one asks for it.

Steps connect through five ports: a `list` of ids, one `item`, the `user`, a `point` on the map, and a `url`.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from benchmarks.rectool.sandbox.tools import TOOLS
from benchmarks.rectool.sandbox.world import DOMAINS
from benchmarks.rectool.tasks import slots

_ALL = tuple(DOMAINS)
_PRODUCTS, _BUSINESSES, _VENUES = ((domain,) for domain in DOMAINS)
_PLACES = _BUSINESSES + _VENUES
_FULL_NAMES = {tool.definition["name"]: full_name for full_name, tool in TOOLS.items()}
_SLOTS = {
    "category": slots.category,
    "feature": slots.feature,
    "aspect": slots.aspect,
    "part_of_day": slots.part_of_day,
    "mode": slots.mode,
    "query": slots.web_query,
    "max_price": slots.max_price,
    "max_price_level": slots.max_price_level,
    "max_days": slots.max_days,
    "hour": slots.hour,
    "min_rating": slots.min_rating,
    "min_reviews": slots.min_reviews,
    "radius_km": slots.radius_km,
    "city": lambda scene: slots.Choice(scene.user.city, scene.user.city),
    "landmark": lambda scene: slots.Choice(scene.landmark, scene.landmark),
    "username": lambda scene: slots.Choice(scene.user.username, scene.user.username),
    "domain": lambda scene: slots.Choice(scene.domain, ""),
}


def port_of(parameter: str) -> str | None:
    named = {"user_id": "user", "latitude": "point", "longitude": "point", "url": "url"}
    return named.get(parameter) or {"ids": "list", "id": "item"}.get(parameter.rpartition("_")[2])


@dataclass(frozen=True)
class Operation:
    tool: str
    domains: tuple[str, ...]
    sentences: tuple[str, ...]
    gives: tuple[str, ...] = ("list", "item")
    answer: str | None = "/ids/0"
    """Where its result holds what a person asked for; None if nobody asks for this alone."""
    ports: list[str] = field(init=False)

    def __post_init__(self) -> None:
        ports = {port_of(parameter) for parameter in self.schema["properties"]}
        # A request says who and where the person is before it speaks of the things found.
        object.__setattr__(self, "ports", [port for port in ("user", "point", "url", "list", "item") if port in ports])

    @property
    def full_name(self) -> str:
        return _FULL_NAMES[self.tool]

    @property
    def schema(self) -> dict:
        return TOOLS[self.full_name].definition["inputSchema"]

    @property
    def slots(self) -> dict[str, slots.Slot]:
        return {parameter: _SLOTS[parameter] for parameter in self.schema["properties"] if not port_of(parameter)}


def _fact(tool: str, domains: tuple[str, ...], answer: str, *sentences: str) -> Operation:
    return Operation(tool, domains, sentences, (), answer)


def _finder(tool: str, domains: tuple[str, ...], *sentences: str) -> Operation:
    return Operation(tool, domains, sentences)


_COMPLAINTS = ("What do people grumble about most with {item}?", "What is said to be the weak spot of {item}?")
_BEST_AT = ("Sort {list} by how well people speak of them for {aspect}.", "Put {list} in order of praise for {aspect}.")

OPERATIONS = [
    _finder(
        "search_products",
        _PRODUCTS,
        "I want to buy {category}. {max_price} {feature}",
        "I'm in the market for {category}. {feature} {max_price}",
    ),
    _finder(
        "search_businesses",
        _BUSINESSES,
        "I'm after {category} in {city}. {max_price_level} {feature}",
        "Do you know {category} in {city}? {feature} {max_price_level}",
    ),
    _finder(
        "search_venues",
        _VENUES,
        "I'd like to visit {category} in {city}. {feature}",
        "I have a free day in {city} and fancy {category}. {feature}",
    ),
    _finder(
        "list_trending_venues",
        _VENUES,
        "Where does everyone in {city} go {part_of_day}?",
        "What are the hot spots of {city} {part_of_day}?",
    ),
    _finder(
        "filter_by_delivery",
        _PRODUCTS,
        "Of {list}, I only want what can reach me {max_days}.",
        "Narrow {list} to what would be at my door {max_days}.",
    ),
    _finder(
        "filter_open_at",
        _BUSINESSES,
        "Of {list}, I need ones that will let me in {hour}.",
        "Rule out any of {list} that would be shut {hour}.",
    ),
    _finder("rank_products_by_sentiment", _PRODUCTS, *_BEST_AT),
    _finder("rank_businesses_by_sentiment", _BUSINESSES, *_BEST_AT),
    _finder("rank_venues_by_sentiment", _VENUES, *_BEST_AT),
    _finder(
        "filter_by_rating",
        _ALL,
        "Of {list}, I only want ones with {min_rating}.",
        "Drop any of {list} without {min_rating}.",
    ),
    _finder(
        "filter_by_review_count",
        _ALL,
        "Of {list}, I only trust ones with {min_reviews}.",
        "Narrow {list} to ones with {min_reviews}.",
    ),
    _finder("get_user_history", _PRODUCTS, "Remind me what gadgets I bought lately.", "What have I ordered before?"),
    _finder("get_user_history", _BUSINESSES, "Remind me where I ate or drank lately.", "Where have I dined before?"),
    _finder("get_user_history", _VENUES, "Remind me where I checked in lately.", "Which sights have I been to?"),
    _finder(
        "recommend_products",
        _PRODUCTS,
        "Going by what I tend to buy, pick me {category}.",
        "I want to buy {category} that would suit someone like me.",
    ),
    _finder(
        "recommend_businesses",
        _BUSINESSES,
        "Going by where I usually go, pick me {category}.",
        "Surprise me with {category} that is my kind of place.",
    ),
    _finder(
        "find_similar_products", _PRODUCTS, "What else could I buy that is like {item}?", "I want a rival to {item}."
    ),
    _finder("find_similar_businesses", _BUSINESSES, "Where else feels like {item}?", "I need a stand-in for {item}."),
    _finder(
        "predict_next_venue",
        _VENUES,
        "Knowing my routine, where should I head {part_of_day}?",
        "Guess where I'd enjoy going {part_of_day}.",
    ),
    _finder("list_friend_favorites", _VENUES, "Where do my pals hang out?", "I'd like to go where my friends go."),
    _finder("find_nearby", _PLACES, "Is there {category} {radius_km}?", "I need {category} {radius_km}."),
    _finder(
        "rank_by_distance", _PLACES, "Sort {list} by how close they are to me.", "Put {list} in order of nearness."
    ),
    _finder("read_page", _ALL, "Tell me what {url} suggests.", "See what the author of {url} likes."),
    _fact("get_product", _PRODUCTS, "/warranty_months", "How many months is {item} guaranteed for?"),
    _fact("get_product", _PRODUCTS, "/price", "What would {item} set me back?"),
    _fact("get_business", _BUSINESSES, "/phone", "How do I ring {item}?", "What number do I call to book {item}?"),
    _fact(
        "get_busy_hours",
        _VENUES,
        "/quietest_hour",
        "At what hour can I dodge the crowds at {item} {part_of_day}?",
        "When is {item} emptiest {part_of_day}?",
    ),
    _fact("summarize_product_reviews", _PRODUCTS, "/most_criticized", *_COMPLAINTS),
    _fact("summarize_business_reviews", _BUSINESSES, "/most_criticized", *_COMPLAINTS),
    _fact("summarize_venue_tips", _VENUES, "/most_criticized", *_COMPLAINTS),
    _fact("get_rating_breakdown", _ALL, "/stars/5", "How many people gave {item} full marks?"),
    _fact(
        "estimate_travel_time",
        _PLACES,
        "/minutes",
        "How long would it take me to get to {item} {mode}?",
        "How many minutes away is {item} {mode}?",
    ),
    Operation(
        "search_web",
        _PRODUCTS,
        ("Dig up an article online about choosing {query}.", "Has anyone published advice on buying {query}?"),
        ("url",),
        "/urls/0",
    ),
    Operation(
        "search_web",
        _PLACES,
        ("Dig up an article online about {query} in {city}.", "Has any blog covered {query} in {city}?"),
        ("url",),
        "/urls/0",
    ),
    Operation("find_user", _ALL, ("I sign in as {username}.", "My handle is {username}."), ("user",), None),
    Operation(
        "geocode",
        _PLACES,
        ("I'm at the {landmark} in {city}.", "I'm staying by the {landmark} in {city}."),
        ("point",),
        None,
    ),
]
