"""Point sets with known clusters: published ones, and generated kinds that are hard to cluster.

Each generated kind draws its own sizes, gaps and noise. The label −1 marks noise.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

from . import data

Labelled = tuple[np.ndarray, np.ndarray]
Point = tuple[float, ...]


def labelled(name: str) -> Labelled:
    """A published set, with −1 for noise."""
    stem = f"{'shapes' if name in data.SHAPES else 'clustering'}/{name}"
    labels = np.loadtxt(data.path(f"{stem}.labels0.gz"), dtype=int)
    return np.loadtxt(data.path(f"{stem}.data.gz")), labels - 1


def agreement(truth: np.ndarray, found: np.ndarray) -> float:
    """The adjusted Rand index over the points that are not noise."""
    return adjusted_rand_score(truth[truth >= 0], found[truth >= 0])


def joined(*clusters: np.ndarray, noise: np.ndarray | None = None) -> Labelled:
    parts = [clusters[0][:0] if noise is None else noise, *clusters]
    return np.vstack(parts), np.repeat(np.arange(len(parts)) - 1, [len(part) for part in parts])


class Draw:
    """Random numbers and figures."""

    def __init__(self, seed: int | list[int]) -> None:
        self.rng = np.random.default_rng(seed)

    def real(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def count(self, low: int, high: int) -> int:
        return round(self.real(low, high))

    def blob(self, n: int, center: object, spread: object, turned: bool = False) -> np.ndarray:
        points = self.rng.normal(0, spread, (n, np.size(center)))
        return (self.turned(points) if turned else points) + center

    def turned(self, points: np.ndarray) -> np.ndarray:
        return points @ np.linalg.qr(self.rng.normal(size=(points.shape[1],) * 2))[0]

    def box(self, n: int, low: Point, high: Point) -> np.ndarray:
        return self.rng.uniform(low, high, (n, len(low)))

    def ball(self, n: int, center: Point, radius: float, inner: float = 0) -> np.ndarray:
        points, width = self.rng.normal(size=(n, len(center))), len(center)
        radii = self.rng.uniform(inner**width, radius**width, n) ** (1 / width)
        return points * (radii / np.linalg.norm(points, axis=1))[:, None] + center

    def arc(self, n: int, radius: object, noise: float, turns: Point = (0, 1)) -> np.ndarray:
        along = self.rng.random(n) if self.rng.random() < 0.5 else np.linspace(0, 1, n)
        radii = np.interp(along, (0, 1), np.broadcast_to(radius, 2))
        points = radii * np.exp(2j * np.pi * np.interp(along, (0, 1), turns))
        return np.c_[points.real, points.imag] + self.blob(n, (0, 0), noise)

    def line(self, n: int, start: object, end: object, noise: float) -> np.ndarray:
        return self.blob(n, start, noise) + self.rng.random((n, 1)) * np.subtract(end, start)

    def centers(self, count: int, gap: float, width: int = 2) -> np.ndarray:
        """At least `gap` apart, and many of them little more."""
        found, side = np.zeros((1, width)), gap * (1.7 * count) ** (1 / width)
        while len(found) < count:
            side *= 1.0001
            new = self.rng.uniform(-side / 2, side / 2, width)
            if np.linalg.norm(found - new, axis=1).min() > gap:
                found = np.vstack([found, new])
        return found

    def in_noise(self, share: float, *clusters: np.ndarray, margin: float = 0.1) -> Labelled:
        points = np.vstack(clusters)
        low, high, pad = points.min(axis=0), points.max(axis=0), margin * np.ptp(points, axis=0)
        return joined(*clusters, noise=self.box(int(share * len(points)), low - pad, high + pad))


def many_blobs(d: Draw) -> Labelled:
    n = d.count(60, 150)
    return joined(*(d.blob(n, at, 1) for at in d.centers(d.count(15, 50), d.real(3.3, 4.6))))


def overlapping_blobs(d: Draw) -> Labelled:
    n, centers, tails = d.count(100, 300), d.centers(15, d.real(2.8, 5)), d.count(3, 15)
    shapes = ([d.real(0.6, 1.3), d.real(0.6, 1.3)] for _ in centers)
    blobs = (d.turned(d.rng.standard_t(tails, (n, 2)) * shape) for shape in shapes)
    return joined(*(blob + at for blob, at in zip(blobs, centers, strict=True)))


def unequal_blobs(d: Draw) -> Labelled:
    centers = d.centers(d.count(3, 7), d.real(3.5, 5.5), d.count(2, 3))
    return joined(*(d.blob(d.count(30, 500), at, d.real(0.4, 1.8)) for at in centers))


def few_points(d: Draw) -> Labelled:
    centers = d.centers(d.count(3, 5), d.real(3.5, 5.5))
    spreads = ([d.real(0.5, 1.6), d.real(0.5, 1.6)] for _ in centers)
    return joined(*map(lambda at, s: d.blob(d.count(25, 60), at, s, True), centers, spreads))


def crowds_and_hamlets(d: Draw) -> Labelled:
    crowds = (d.blob(1000, at, 0.4) for at in d.centers(3, d.real(2.5, 4)))
    return joined(*crowds, *(d.blob(50, at + 25, 1) for at in d.centers(5, d.real(5, 8))))


def two_overlapping(d: Draw) -> Labelled:
    n, other = d.count(200, 2000), (d.real(1, 1.8), d.real(0.5, 1))
    return joined(d.blob(n, (0, 0), 1), d.blob(n, (d.real(3.2, 4.2), 0), other, True))


def pair_and_loner(d: Draw) -> Labelled:
    n = d.count(100, 300)
    return joined(*(d.blob(n, (x, 0, 0), 1) for x in (0, d.real(3, 4), -d.real(7, 12))))


def needles(d: Draw) -> Labelled:
    n, centers = d.count(100, 400), d.centers(d.count(2, 10), d.real(2, 4))
    return joined(*(d.blob(n, at, (d.real(1, 2.5), d.real(0.1, 0.4)), True) for at in centers))


def parallel_needles(d: Draw) -> Labelled:
    n, gap, length = d.count(150, 400), d.real(3, 5), d.real(3, 8)
    rows = range(d.count(2, 3))
    return joined(*(d.blob(n, (d.real(0.5, 5), gap * row), (length, 1)) for row in rows))


def crossed_needles(d: Draw) -> Labelled:
    n, count = d.count(200, 500), d.count(2, 4)
    return joined(*(d.blob(n, d.blob(1, (0, 0), 0.5)[0], (1.5, 0.1), True) for _ in range(count)))


def dense_beside_sparse(d: Draw) -> Labelled:
    """Patches of even density, with no gap between a dense one and the sparse one around it."""
    n, gap = d.count(100, 400), d.real(0.3, 1)
    around = d.ball(n // 2, (0, 0), 4, 1 + gap / 2)
    return joined(d.ball(n, (0, 0), 1), around, d.box(n, (4.5 + gap, -2), (7, 2)))


def one_rare_class(d: Draw) -> Labelled:
    n, width = d.count(50, 200), d.count(2, 4)
    centers = np.outer([0, d.real(3.5, 5), -d.real(8, 14)], np.eye(width)[0])
    return joined(*map(d.blob, (n, n, d.count(5, 12)), centers, (1, 1, 0.7)))


def touching_balls(d: Draw) -> Labelled:
    n, centers = d.count(80, 300), d.centers(d.count(3, 7), d.real(1.75, 2.1), d.count(2, 3))
    return joined(*(d.ball(n, at, 1) for at in centers))


def diamonds(d: Draw) -> Labelled:
    n, turn = d.count(200, 500), [[1, 1], [1, -1]]
    return joined(*(d.box(n, (0, 0), (1, 1)) @ turn + (x, 0) for x in (0, d.real(1.9, 2.1))))


def slabs(d: Draw) -> Labelled:
    n, gap = d.count(400, 800), d.real(0.1, 0.25)
    first, second = (d.box(n, (0, 0), (2, 1)) ** (1, d.real(1, 1.8)) * (1, 3) for _ in range(2))
    return joined(first, second * (1, -1) + (2 + gap, 3))


def bars(d: Draw) -> Labelled:
    n, top = d.count(80, 300), 0.7 + d.real(0.4, 0.8)
    flat, upright = d.box(2 * n, (0, 0), (4, 0.7)), d.box(n, (0, top), (0.7, 5))
    return joined(flat, upright, d.blob(n, (2.8, 2.8), 0.4))


def rings(d: Draw) -> Labelled:
    n, noise = d.count(300, 1500), d.real(0.08, 0.2)
    return joined(*(d.arc(n, 1 + ring, noise) for ring in range(d.count(2, 4))))


def crossing_rings(d: Draw) -> Labelled:
    return joined(
        *(d.arc(400, 1, 0.04) + np.array([1.2 * at, at % 2]) for at in range(d.count(3, 5)))
    )


def spirals(d: Draw) -> Labelled:
    n, arms, noise = d.count(300, 700), d.count(2, 3), d.real(0.2, 0.6)
    turns = ((arm / arms, arm / arms + 1.5) for arm in range(arms))
    return joined(*(d.arc(n, (1.5, 7), noise / arms, span) for span in turns))


def moons(d: Draw) -> Labelled:
    n, noise = d.count(200, 600), d.real(0.08, 0.17)
    sparse = d.arc(int(n / d.real(1, 3)), 1, noise, (0, 0.5))
    return joined(sparse, d.arc(n, 1, noise, (0.5, 1)) + np.array([1, 0.5]))


def waves(d: Draw) -> Labelled:
    n, noise = d.count(200, 1000), d.real(0.1, 0.22)
    lines = (d.line(n, (0, 1.3 * row), (14, 1.3 * row), noise) for row in range(d.count(2, 4)))
    return joined(*(line + np.sin(line[:, :1]) * (0, 1) for line in lines))


def horseshoe(d: Draw) -> Labelled:
    n, spread = d.count(90, 200), d.real(1.7, 2.3)
    inside = (d.blob(n, (x, 0), spread) for x in (-5, 5))
    return joined(d.arc(n, d.real(11.5, 14), 0.45, (-0.15, 0.65)), *inside)


def cores_in_a_shell(d: Draw) -> Labelled:
    n, spread = d.count(300, 1500), d.real(0.04, 0.1)
    cores = (d.blob(n // 2, (x, 0, 0), spread) for x in (-0.25, 0.25)[: d.count(1, 2)])
    return joined(d.ball(n, (0, 0, 0), 1, 0.85), *cores)


def blob_with_tendrils(d: Draw) -> Labelled:
    n = d.count(300, 500)
    coils = (d.arc(n, (1, 3), d.real(0.05, 0.12), (turn, turn + 2)) for turn in (0, 0.5))
    tendrils = (np.c_[coil, 5 * np.linalg.norm(coil, axis=1)] for coil in coils)
    return joined(d.blob(n, (0, 0, 0), d.real(0.6, 1)), *tendrils)


def face(d: Draw) -> Labelled:
    n = d.count(60, 150)
    eyes = (d.blob(n, (x, 1.7), d.real(0.2, 0.5)) for x in (-1.7, 1.7))
    mouth = d.arc(n, 3, 0.15, (0.58, 0.92))
    return joined(d.arc(5 * n, 5, d.real(0.05, 0.25)), mouth, d.blob(n, (0, -0.5), 0.3), *eyes)


def panes_in_a_frame(d: Draw) -> Labelled:
    n, side = d.count(150, 400), 3 - d.real(0.15, 0.4)
    wall = d.box(24 * n, (-3.2, -3.2), (3.2, 3.2))
    wall = wall[(abs(wall).max(axis=1) > 3) | (abs(wall).min(axis=1) < 0.1)]
    panes = (d.box(n, (3.1 - side,) * 2, (side, side)) * (x, y) for x in (-1, 1) for y in (-1, 1))
    return joined(wall, *panes)


def _bullseye(d: Draw) -> tuple[list[np.ndarray], list[np.ndarray]]:
    n, size = d.count(300, 500), d.count(3, 12)
    corners = [(3, 3), (-3, 3), (3, -3), (-3, -3)][: d.count(2, 4)]
    clumps = [d.blob(size, at, d.real(0.03, 0.15)) for at in corners]
    return [d.blob(n, (0, 0), 0.25), d.arc(n, 1.6, d.real(0.05, 0.14))], clumps


def clumps_as_clusters(d: Draw) -> Labelled:
    large, clumps = _bullseye(d)
    return joined(*large, *clumps)


def clumps_as_noise(d: Draw) -> Labelled:
    large, clumps = _bullseye(d)
    return joined(*large, noise=np.vstack(clumps))


def blobs_in_noise(d: Draw) -> Labelled:
    n, centers = d.count(100, 400), d.centers(d.count(2, 6), d.real(4.5, 8))
    return d.in_noise(d.real(0.05, 0.25), *(d.blob(n, at, 1) for at in centers), margin=0.5)


def curves_in_noise(d: Draw) -> Labelled:
    points, labels = (waves, rings, moons)[d.rng.integers(3)](d)
    return d.in_noise(d.real(0.05, 0.2), *(points[labels == at] for at in np.unique(labels)))


def _strokes(d: Draw, count: int, gap: float, densities: float) -> list[np.ndarray]:
    """Thick curved strokes of even density. Later ones give way, and so come to lie `gap` apart."""
    strokes: list[np.ndarray] = []
    density, side = d.real(35, 60), 4.5 * count**0.5
    while len(strokes) < count:
        steps, width = d.count(15, 200), d.real(0.45, 1.4)
        bends = np.repeat(d.rng.normal(0, 0.03, 4), 50)[:steps].cumsum() + d.rng.uniform(0, 7)
        path = d.box(1, (0, 0), (side, side)) + 0.1 * np.c_[np.cos(bends), np.sin(bends)].cumsum(0)
        others = KDTree(np.vstack([[(-side, -side)], *strokes]))
        if others.query(path)[0].min() > gap + 0.2 and 0 < path.min() < path.max() < side:
            cells = d.box(int(density * d.real(1 / densities, 1) * side**2), (0, 0), (side, side))
            strokes.append(
                cells[(KDTree(path).query(cells)[0] < width) & (others.query(cells)[0] > gap)]
            )
        side *= 1.0003
    return strokes


def maze(d: Draw) -> Labelled:
    return joined(*_strokes(d, d.count(4, 8), d.real(0.3, 0.6), 3))


def strokes_in_noise(d: Draw) -> Labelled:
    return d.in_noise(d.real(0.05, 0.2), *_strokes(d, d.count(5, 9), 0.5, d.real(1, 3)), margin=0)


def bridged_strokes(d: Draw) -> Labelled:
    strokes = _strokes(d, d.count(5, 9), 0.6, 1)
    points, labels = d.in_noise(0.08, *strokes, margin=0)
    ends = [[stroke.mean(axis=0) for stroke in strokes[at : at + 2]] for at in range(3)]
    lines = np.vstack([d.line(int(6 * np.linalg.norm(a - b)), a, b, 0.06) for a, b in ends])
    return np.vstack([points, lines]), np.r_[labels, np.full(len(lines), -1)]


def patches_in_noise(d: Draw) -> Labelled:
    """Curves and blobs whose density fades towards their edges."""
    n, patches = d.count(150, 350), []
    for at in d.centers(d.count(4, 7), d.real(3.2, 4)):
        curve = d.turned(d.arc(n, 1.5, d.real(0.1, 0.25), (0, d.real(0.3, 0.6))))
        patches.append(curve + at if d.rng.random() < 0.6 else d.blob(n, at, d.real(0.3, 0.6)))
    return d.in_noise(d.real(0.1, 0.3), *patches)


def table(d: Draw) -> Labelled:
    width, n = d.count(10, 60), d.count(80, 300)
    centers = d.rng.normal(0, d.real(3, 4.5) / width**0.5, (d.count(2, 6), width))
    return joined(*(d.blob(int(n * d.real(0.5, 1.5)), at, d.real(0.8, 1.2)) for at in centers))


def skewed_table(d: Draw) -> Labelled:
    """A few hidden causes behind many correlated columns with long tails."""
    centers = d.centers(d.count(2, 4), d.real(3.5, 5), 4)
    hidden, labels = joined(*(d.blob(d.count(100, 400), at, d.real(0.7, 1.3)) for at in centers))
    mixed = hidden @ d.rng.normal(0, 0.5, (4, 30)) + d.blob(len(labels), np.zeros(30), 0.7)
    points = np.exp(mixed / mixed.std() * d.real(0.3, 0.7))
    return (points - points.mean(axis=0)) / points.std(axis=0), labels


def small_table(d: Draw) -> Labelled:
    """Correlated measurements, rounded as by a ruler."""
    shape = d.turned(np.diag([1.6, 0.7, 0.6, 0.3]))
    centers = np.outer([0, d.real(3.2, 4.5), -9], d.turned(np.eye(4))[0])
    return joined(
        *((d.blob(d.count(35, 70), np.zeros(4), 1) @ shape + at).round(1) for at in centers)
    )


KINDS: dict[str, Callable[[Draw], Labelled]] = {
    kind.__name__: kind
    for kind in (
        *(many_blobs, overlapping_blobs, unequal_blobs, few_points, crowds_and_hamlets),
        *(two_overlapping, pair_and_loner, needles, parallel_needles, touching_balls, diamonds),
        *(slabs, bars, rings, crossing_rings, spirals, moons, waves, horseshoe, cores_in_a_shell),
        *(blob_with_tendrils, face, panes_in_a_frame, clumps_as_clusters, clumps_as_noise),
        *(blobs_in_noise, curves_in_noise, maze, strokes_in_noise, bridged_strokes),
        *(crossed_needles, dense_beside_sparse, one_rare_class),
        *(patches_in_noise, table, skewed_table, small_table),
    )
}


def point_set(kind: str, seed: int) -> Labelled:
    return KINDS[kind](Draw([seed, *kind.encode()]))
