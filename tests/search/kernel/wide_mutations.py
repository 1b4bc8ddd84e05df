"""The mutations of the proofs on wide boxes, laid out as in mutation_table.py."""

REFUTED, INSIDE, STABLE = "is_a_refutation", "is_an_image", "stable_neuron"
WALK, ELLIPSOID = "reduced_walk", "the_ellipsoid"

WIDE_BOXES = {
    "refutation-errors": ("sums[0] - sums[w.size] * (1.0 + cell.rows / w.size)", "sums[0]", REFUTED),
    "refutation-long-sums": (" * (1.0 + cell.rows / w.size)", "", REFUTED),
    "refutation-underflow": ("cell.rows / w.size) + UNDERFLOW", "cell.rows / w.size)", REFUTED),
    "refutation-on-the-cube": ("greatest + (length_of(w, sums) -", "greatest + (0.0 -", REFUTED),
    "refutation-on-the-box": ("greatest + w.zonotope.reach < 0.0", "greatest + w.zonotope.reach < 1e-9", REFUTED),
    "support-of-all": ("(abs(c) + abs(d)))", "(abs(c) + d))", REFUTED),
    "least-on-zonotope": ("row[0] + row[w.size] - support", "row[0] - support", "least_on_a_zonotope"),
    "slack-generators": ("slack = max(slack, rounding_slack(2 * circuit.sources))", "pass", "generators_are_rounded"),
    "anchor-is-clipped": (
        "smaller(larger(load(z.preimage + j), splat(-1.0)), splat(1.0))",
        "load(z.preimage + j)",
        INSIDE,
    ),
    "anchor-takes-room": ("1.0 - z.share - z.blur", "1.0 - z.blur", INSIDE),
    "anchor-blur": ("1.0 - z.share - z.blur", "1.0 - z.share", INSIDE),
    "anchor-leaves-room": ("(room > 0.0) & (total(squares) < room * room)", "(total(squares) < room * room)", INSIDE),
    "witness-in-zonotope": ("(wrong != 0 or not is_in_zonotope(w, point))", "wrong != 0", INSIDE),
    "ellipsoid-preimages": ("preimages / longest, whitening * longest,", "preimages, whitening,", ELLIPSOID),
    "ellipsoid-shrinks": ("whitening * SHRINK", "whitening", ELLIPSOID),
    "ellipsoid-defect": (
        "defect + len(generators) * blur < MOST_DEFECT",
        "len(generators) * blur < MOST_DEFECT",
        ELLIPSOID,
    ),
    "ellipsoid-rounding": ("defect + len(generators) * blur < MOST_DEFECT", "defect < MOST_DEFECT", ELLIPSOID),
    "wide-witness": ("is_feasible and is_inside(w, cell, point, wall):", "is_feasible:", WALK),
    "wide-anchor-witness": ("> ROUGH_STEPS and is_inside(w, cell, point, wall):", "> ROUGH_STEPS:", "late_anchor"),
    "reduced-first-witness": ("                witness[:] = middle\n", "                pass\n", WALK),
    "reduced-has-no-faces": ("or is_wide(w) or cell.rows", "or cell.rows", "has_no_faces"),
    "second-opinion-prefix": ("return self.memory.bits(len(prefix)) == prefix", "return True", "second_opinion"),
    "second-opinion-is-below": ("self.memory.neuron >= len(prefix)", "self.memory.neuron >= 0", "second_opinion"),
    "stable-rounding": ("@ errors[read] + slack * sizes)", "@ errors[read])", STABLE),
    "stable-inherited": ("(abs(weights) @ errors[read] + slack", "(slack", STABLE),
    "stable-direct-sizes": ("abs(direct) @ (abs(middle) + radius) + abs(forms[:, 0])", "abs(forms[:, 0])", STABLE),
    "stable-shift": ("outputs[stage.first + bent, 0] += half", "pass", STABLE),
    "stable-unknowns": ("used + np.arange(len(bent))] = half", "used + np.arange(len(bent))] = 0", STABLE),
    "stable-own-unknowns": ("        used += len(bent)\n", "", STABLE),
    "stable-slopes": ("gains = slopes + (1 - slopes) * shares", "gains = shares", STABLE),
    "stable-range": (
        "        raise OverflowError\n    return np.asarray(matrix.spread",
        "        pass\n    return np.asarray(matrix.spread",
        STABLE,
    ),
}
