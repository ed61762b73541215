"""How replicates are split into blocks. Results never depend on the split."""

from marchland.simulation.lanes import WIDTH

CACHED_CELLS = 28_000
LARGEST_BLOCK_CELLS = 100_000
RECORDED_VALUES = 20_000_000


def replicate_blocks(replicates: int, districts: int, recorded: int = 1) -> list[range]:
    """Blocks that fill the vector lanes yet stay in cache through all steps.

    ``recorded`` is how many values are kept for each district and replicate.
    """
    size = WIDTH * max(1, min(CACHED_CELLS // (districts * WIDTH), 8))
    size = min(size, LARGEST_BLOCK_CELLS // districts, RECORDED_VALUES // (districts * recorded))
    size = size if size >= 8 else 1  # A lone replicate fills the lanes with districts instead.
    return [range(first, min(first + size, replicates)) for first in range(0, replicates, size)]
