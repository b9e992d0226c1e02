"""The MCSVD paper's three experiments on MovieLens 100K, for docs/experiments/mcsvd.md.

Prints the table of the first, and draws the other two beside that page.
"""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lrcore
from bench.data import path
from lrcore.model_selection import given_n, holdout

FIGURES = Path(__file__).parents[2] / "docs" / "experiments"
MODELS = {
    "MCSVD, default": lrcore.MCSVD(),
    "MCSVD, as published": lrcore.MCSVD(alpha=0, center=False, tol=1e-3),
    "SVD, item means filled in": lrcore.MCSVD("mean", center=False),
    "SVD, no completion": lrcore.MCSVD(None, center=False),
    "User kNN": lrcore.UserKNN(),
    "Item kNN": lrcore.ItemKNN(),
    "Biases alone": lrcore.Baseline(),
}
# Its errors are so much larger that the other lines would merge.
OFF_THE_PLOTS = "SVD, no completion"
CLOSE_TOGETHER = ("MCSVD, default", "User kNN", "Item kNN", "Biases alone")
N_TEST_USERS = 200
Results = dict[str, dict[str, float]]


def errors(train: lrcore.Ratings, test: lrcore.Ratings) -> Results:
    return {name: lrcore.evaluate(model.fit(train), test) for name, model in MODELS.items()}


def draw(series: dict[int, Results], label: str, file: str) -> None:
    figure = Figure(figsize=(10, 3.4), dpi=85, layout="constrained")
    *plain, close_up = figure.subplots(1, 3)

    def line(name: str, metric: str) -> np.ndarray:
        return np.array([results[name][metric] for results in series.values()])

    for number, name in enumerate(name for name in MODELS if name != OFF_THE_PLOTS):
        style = {"color": f"C{number}", "marker": "os^v<."[number], "markersize": 4, "label": name}
        for ax, metric in zip(plain, ("mae", "rmse"), strict=True):
            ax.plot(list(series), line(name, metric), **style)
        if name in CLOSE_TOGETHER:
            close_up.plot(list(series), line(name, "rmse") - line("Biases alone", "rmse"), **style)
    for ax, title in zip(figure.axes, ("MAE", "RMSE", "RMSE less that of biases"), strict=True):
        ax.set(xlabel=label, ylabel=title, xticks=list(series))
        ax.grid(alpha=0.3)
    figure.legend(*plain[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    FIGURES.mkdir(exist_ok=True)
    figure.savefig(FIGURES / file)
    left_off = line(OFF_THE_PLOTS, "rmse")
    print(f"{file} leaves off {OFF_THE_PLOTS}: RMSE {min(left_off):.2f} to {max(left_off):.2f}")


def by_training_users(ratings: lrcore.Ratings, sizes: tuple[int, ...]) -> dict[int, Results]:
    """The same test users, given 10 ratings each, beside ever more of the other users."""
    train, test = given_n(ratings, 10, N_TEST_USERS)
    tested = np.unique(test.users)
    others = np.random.default_rng(0).permutation(np.setdiff1d(train.users, tested))
    return {
        size: errors(train[np.isin(train.users, [*tested, *others[:size]])], test) for size in sizes
    }


def main() -> None:
    warnings.filterwarnings("ignore", ".*unknown user or item")
    ratings = lrcore.read_ratings(path("ml-100k/u.data"))
    print("| Model | MAE | RMSE | NMAE | Components |", "|---" * 5 + "|", sep="\n")
    for name, result in errors(*holdout(ratings, 0.2)).items():
        cells = " | ".join(f"{result[metric]:.4f}" for metric in ("mae", "rmse", "nmae"))
        print(f"| {name} | {cells} | {getattr(MODELS[name], 'n_components_', '')} |")
    given = {n: errors(*given_n(ratings, n, N_TEST_USERS)) for n in (1, 2, 5, 10, 15, 20)}
    draw(given, "Ratings given per test user", "mcsvd-given-n.png")
    grown = by_training_users(ratings, (50, 150, 300, 500, 743))
    draw(grown, "Training users", "mcsvd-training-users.png")


if __name__ == "__main__":
    main()
