"""What one browser tab may ask of a server that a whole class shares."""

from marchland.simulation.errors import MarchlandError

TABS = 200
STEPS = 2_000
KEPT_VALUES = 25_000_000  # Steps times fields times districts, for each arm.
ENSEMBLE_CELLS = 50_000_000  # Replicates times steps times districts, for each arm.
REPLICATE = 9_999  # The number of the run in view.
ARMS = 60
FACTOR = 10
ADDED_COUNT = 100
SLIDERS = 500  # For each rule.
RULES = 20
AGENTS = 200_000  # Of each kind, at the start.
ITERATIONS = 1_000  # Of a map that settles within a step.
CONCEPTS = 60
LINKS = 400
COUPLINGS = 20
DISTRICTS = 2_000
BORDERS = 100_000  # Links between districts, over all layers.
WAITING = 200  # Parts of a model that are kept aside for another space.
HORIZON = 12
FILES = 20  # In an upload, and also how often a scenario may name one.
TEXT_BYTES = 1_000_000
UPLOAD_BYTES = 20_000_000
UNPACKED_BYTES = 100_000_000
STORED_BYTES = 300_000_000
MESSAGE_BYTES = UPLOAD_BYTES * 4 // 3 + 100_000  # An upload travels as base 64.

LONG_REQUESTS = 2  # That work at once. The others wait for a turn.
QUICK_SECONDS = 0.25  # A request that takes longer is a long one.
TURN_SECONDS = 2
REQUEST_SECONDS = 120
FORECAST_SECONDS = 180  # While another forecast waits.


def at_most(limit: int, count: int, what: str, remedy: str = "") -> None:
    """Refuse a request that is over a limit."""
    if count > limit:
        raise MarchlandError(
            f"The app takes at most {limit:,} {what}, not {count:,}. {remedy}".strip()
        )
