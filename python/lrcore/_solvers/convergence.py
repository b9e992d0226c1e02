"""When a descent on a squared error has gone far enough."""

# Sums over many cells lose more than float64's own rounding.
_LEAST_ROUNDING = 1e-10
# A loss that tends to zero falls by the same share for ever, so it counts as at least this share
# of the data's energy.
_LEAST_LOSS = 1e-5


def has_settled(
    losses: list[float], tol: float, energy: float, eps: float, window: int = 1
) -> bool:
    """Whether the last `window` iterations each gained, on average, less than `tol` of the loss.

    A loss is a difference from the data's `energy`, and so is known only to a share `eps` of that.
    """
    if len(losses) <= window:
        return False
    noise = max(eps, _LEAST_ROUNDING) * energy / 10
    # On sparse data most of the loss is beyond any small model, and would hide the progress.
    scale = max(min(losses[-1], abs(energy / 2 - losses[-1])), _LEAST_LOSS * energy)
    return losses[-1 - window] - losses[-1] <= window * tol * scale + noise
