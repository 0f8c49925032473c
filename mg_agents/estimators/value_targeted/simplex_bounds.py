"""Tighter bounds for mixture weights w that are known to form a probability vector.

The mean of a target then lies between its means under the tables of the basis. Also, for any
μ ≥ 0, ⟨φ, w⟩ ≤ ⟨φ + μ, w⟩, so ⟨φ + μ, ŵ⟩ + β ‖φ + μ‖ is an upper bound, in the norm of the
confidence ellipsoid. Coordinate descent chooses μ. A lower bound is the same for -φ.

The loops over the cells have no branches, so that they use vector instructions.
"""

import numpy as np

from mg_agents.estimators.value_targeted.projection import HIGH, LOW, MEAN, WIDTH
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.compiled import compiled

# Every round of descent gives a valid bound; later ones gain almost nothing.
_ROUNDS = 2


@compiled(error_model="numpy")
def keep_to_simplex(
    corners: FloatArray,
    theta: FloatArray,
    radii: FloatArray,
    regressions: IntArray,
    spreads: FloatArray,
    pulled: FloatArray,
    products: FloatArray,
    limits: FloatArray,
    alternate: bool,
    out: FloatArray,
) -> None:
    """Tighten LOW and HIGH of the predictions `out`, given that θ lies in the hull of `corners`.

    `spreads[T, k, k]` holds the ellipsoid's matrix W for each target, and `pulled[T, k, m]` is W φ.
    The other arguments are those of `predict`.
    """
    (d, k), m = corners.shape, out.shape[2]
    extremes, tilts, chosen = np.empty((d, m)), np.empty((d, m)), np.empty(m, np.uint64)
    axes, pull, gram, weights = np.empty((k, d)), np.empty((k, d)), np.empty((d, d)), np.empty(d)
    # Rows of one array might overlap for all that the compiler knows, which stops vectorisation.
    least, most, width, price = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    worst, weight, tilt = np.empty(m), np.empty(m), np.empty(m)
    length, step = np.empty(m), np.empty(m)
    for t in range(len(out)):
        n = regressions[t]
        radius = radii[n, 0]
        if t == 0 or n != regressions[t - 1]:
            for i in range(d):
                total = 1 / d
                for j in range(k):
                    total += corners[i, j] * theta[n, 0, j]
                    axes[j, i] = corners[i, j]
                weights[i] = total
            # In the ellipsoid's inner product, `gram` is ⟨e_i, e_j⟩, and `tilts` is ⟨φ + μ, e_i⟩.
            np.dot(spreads[t], axes, pull)
            np.dot(corners, pull, gram)
        np.dot(corners, products[t, 1:], extremes)
        least.fill(np.inf)
        most.fill(-np.inf)
        for i in range(d):
            for z in range(m):
                least[z], most[z] = min(least[z], extremes[i, z]), max(most[z], extremes[i, z])
        for side in range(t % 2, t % 2 + 1) if alternate else range(2):
            sign, end = 1.0 - 2 * side, LOW if side else HIGH
            np.dot(corners, pulled[t], tilts)
            for z in range(m):
                width[z], price[z], chosen[z] = out[t, WIDTH, z], 0.0, 0
            for turn in range(_ROUNDS):
                # Choose the weight that is most negative where the ellipsoid's bound is reached.
                worst.fill(0.0)
                for i in range(d):
                    own = weights[i]
                    # Otherwise the ellipsoid lies wholly on one side of w_i = 0.
                    if radius * radius * gram[i, i] > own * own:
                        for z in range(m):
                            reach = own * width[z] + sign * radius * tilts[i, z]
                            chosen[z] = np.uint64(i) if reach < worst[z] else chosen[z]
                            worst[z] = min(reach, worst[z])
                negative = 0
                for z in range(m):
                    negative += worst[z] < 0
                if not negative:
                    break
                for z in range(m):
                    c = chosen[z]
                    weight[z], tilt[z], length[z] = weights[c], sign * tilts[c, z], gram[c, c]
                # Raise its μ_i by the step that minimises the bound.
                for z in range(m):
                    across = max(width[z] * width[z] * length[z] - tilt[z] * tilt[z], 0.0)
                    root = np.sqrt(across / (radius * radius * length[z] - weight[z] * weight[z]))
                    best = -(weight[z] * root + tilt[z]) / length[z]
                    step[z] = best if worst[z] < 0 else 0.0
                    width[z] = radius * root if worst[z] < 0 else width[z]
                for z in range(m):
                    price[z] += step[z] * weight[z]
                for i in range(d if turn + 1 < _ROUNDS else 0):
                    for z in range(m):
                        tilts[i, z] += sign * step[z] * gram[i, chosen[z]]
            for z in range(m):
                prior, bonus = products[t, 0, z], price[z] + radius * width[z]
                bound = min(max(out[t, MEAN, z] + sign * bonus, prior + least[z]), prior + most[z])
                out[t, end, z] = sign * min(sign * out[t, end, z], sign * bound + limits[t, 0, z])
