"""The mutations of forms in limbs, laid out as in mutation_table.py."""

FORMS, HOLD, RANGE = "any_pattern and unfused", "limbs_hold and not flushing", "ends_of_the_range"

LIMBS = {
    "limbs-lost": ("splat(GROWTH), splat(limbs.lost))", "splat(GROWTH), zero)", FORMS),
    "limbs-lost-products": ("(2 + most * (length + 3) * 2.0 ** (top - 2))", "2", HOLD),
    "limbs-inherited": (
        "inherited = load(sums) + load(direct)",
        "inherited = load(direct) + load(sums) * splat(1e-9)",
        HOLD,
    ),
    "limbs-direct-terms": ("inherited = load(sums) + load(direct)", "inherited = load(sums)", FORMS),
    "limbs-to-floats": (
        "multiply_add(norm, splat(2.0**-51), units * splat(limbs.last_unit))",
        "units * splat(limbs.last_unit)",
        FORMS,
    ),
    "limbs-error-in-floats": ("units * splat(limbs.last_unit)", "units * splat(2.0**-400)", HOLD),
    "limbs-doubts": (" + np.ldexp(layer.doubts, point)", "", HOLD),
    "limbs-fraction": ("multiply_add(above - whole_above, base, whole)", "whole", FORMS),
    "limbs-carry": ("store(sums, whole + load(direct) + carried)", "store(sums, whole + load(direct))", HOLD),
    "limbs-off-table": ("table, own = 1 - is_on(w.pattern, source),", "table, own = 0,", FORMS),
    "limbs-all-planes": ("lengths[table * span + own] > plane", "lengths[table * span + own] > plane + 1", FORMS),
    "limbs-are-short": ("<< 2 * width - 2 <= 2**52", "<< 2 * width - 2 <= 2**62", HOLD),
    "limbs-take-small-weights": ("if max(tops) >= width:", "if False:", HOLD),
    "limbs-least-bound": ("neuron_counts[layer.sources])), LEAST_BOUND)", "neuron_counts[layer.sources])), 0)", HOLD),
    "limbs-outgrown": (
        "fits = norm + error < splat(limbs.first_unit * limbs.base / 4.0)",
        "fits = error < splat(1.0)",
        HOLD,
    ),
    "limbs-wild-error": ("math.inf if self.rounded.is_steep else 2 * LARGEST_FORM", "2 * LARGEST_FORM", HOLD),
    "steep-has-no-guards": ("        if self.rounded.is_steep:\n", "        if False:\n", HOLD),
    "undefined-errors": ("smaller(grown, splat(math.inf))", "grown", HOLD),
}
