"""Generated point sets with known clusters, most of them non-convex."""

import numpy as np
from sklearn.datasets import make_circles, make_moons

Labelled = tuple[np.ndarray, np.ndarray]


def _join(*parts: np.ndarray) -> Labelled:
    return np.vstack(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def generated_shapes(seed: int) -> dict[str, Labelled]:
    """Points and labels by name."""
    rng = np.random.default_rng(seed)

    def blob(n: int, center: object, spread: object) -> np.ndarray:
        return rng.normal(center, spread, (n, np.size(center)))

    def box(n: int, low: tuple[float, ...], high: tuple[float, ...]) -> np.ndarray:
        return rng.uniform(low, high, (n, len(low)))

    def arc(n: int, radius: object, noise: float, start: float = 0, end: float = 1) -> np.ndarray:
        angles = 2 * np.pi * np.linspace(start, end, n)
        radii = np.linspace(*np.broadcast_to(radius, 2), n)[:, None]
        return radii * np.c_[np.cos(angles), np.sin(angles)] + blob(n, (0, 0), noise)

    def wave(n: int, height: float) -> np.ndarray:
        x = rng.uniform(0, 12, n)
        return np.c_[x, np.sin(x) + height] + blob(n, (0, 0), 0.1)

    def diamond(n: int, shift: float) -> np.ndarray:
        return box(n, (-0.5, -0.5), (0.5, 0.5)) @ [[1, 1], [1, -1]] + (shift, 0)

    shell = blob(400, (0, 0, 0), 1)
    shell *= (rng.uniform(0.8, 1, len(shell)) / np.linalg.norm(shell, axis=1))[:, None]
    return {
        "moons": make_moons(400, noise=0.06, random_state=seed),
        "noisy moons": make_moons(1000, noise=0.1, random_state=seed),
        "circles": make_circles(600, noise=0.06, factor=0.5, random_state=seed),
        "rings": _join(*(arc(250, radius, 0.1) for radius in (1, 2, 3))),
        "spirals": _join(*(arc(250, (1, 6), 0.12, turn, turn + 1.6) for turn in (0, 0.5))),
        "waves": _join(*(wave(200, height) for height in (0, 1.4, 2.8))),
        "atom": _join(shell, blob(400, (0, 0, 0), 0.08)),
        "bars": _join(
            box(200, (0, 0), (4, 0.6)), box(100, (0, 1.2), (0.6, 5)), blob(100, (3, 3), 0.4)
        ),
        "slabs": _join(box(400, (0, 0), (1, 3)), box(400, (1.2, 0), (2.2, 3))),
        "diamonds": _join(diamond(400, 0), diamond(400, 2)),
        "smile": _join(
            arc(400, 5, 0.12),
            arc(150, 3, 0.12, 0.58, 0.92),
            blob(80, (-1.7, 1.7), 0.3),
            blob(80, (1.7, 1.7), 0.3),
        ),
        "horseshoe": _join(
            arc(110, 13, 0.4, -0.15, 0.65), blob(95, (-5, 0), 1.9), blob(95, (5, 0), 1.9)
        ),
        "stretched": _join(*(blob(200, (x, y), (3, 0.35)) for x, y in ((0, 0), (2, 2.5), (0, 5)))),
        "densities": _join(blob(250, (0, 0), 0.4), blob(250, (5, 0), 1.6), blob(250, (12, 3), 1)),
        "unbalanced": _join(
            *(blob(300, (x, 0), 0.4) for x in (0, 3)),
            *(blob(25, (x, y), 0.6) for x, y in ((12, 0), (16, 3), (16, -3))),
        ),
        "grid": _join(*(blob(40, divmod(cell, 5), 0.19) for cell in range(25))),
        "overlapping": _join(blob(400, (0, 0), 1), blob(400, (3.6, 0), 1)),
        "heavy tails": _join(*(rng.standard_t(3, (300, 2)) + x for x in (0, 7, 14))),
        "50 dimensions": _join(*(blob(150, rng.normal(0, 0.7, 50), 1) for _ in range(5))),
    }
