"""From a `random_state` to generators and seeds."""

import numpy as np

Seed = int | np.random.RandomState | np.random.Generator | None


def generator(random_state: Seed) -> np.random.Generator:
    """The generator for a `random_state`. Kernels take `seed_from(generator)`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
