"""The mutations of forms in limbs, laid out as in mutation_table.py."""

FORMS, HOLD, RANGE = "any_pattern and unfused", "limbs_hold and not flushing", "ends_of_the_range"

LIMBS = {
    "limbs-lost": ("splat(GROWTH), splat(limbs.lost))", "splat(GROWTH), zero)", FORMS),
    "limbs-lost-products": ("(2 + terms * (planes + 3) * 2.0 ** (top - 2)) * (terms + 48)", "2 * 48", HOLD),
    "limbs-guards": ("guards = -(-53 // width)", "guards = 1", HOLD),
    "limbs-inherited": (
        "inherited = load(sums + lane) + load(direct + lane)",
        "inherited = load(direct + lane) + load(sums + lane) * splat(1e-9)",
        HOLD,
    ),
    "limbs-errors-add-up": (
        "abs(load_strip(weights + listed[2 * index + 1]))",
        "load_strip(weights + listed[2 * index + 1])",
        HOLD,
    ),
    "limbs-direct-terms": ("load(sums + lane) + load(direct + lane)", "load(sums + lane)", FORMS),
    "limbs-tails": ("(load_strip(sums) + load_strip(direct))", "load_strip(direct)", FORMS),
    "limbs-direct-tails": ("(load_strip(sums) + load_strip(direct))", "load_strip(sums)", FORMS),
    "limbs-tail-is-small": ("carried = nearest_whole(low)", "carried = low * 0.0", FORMS),
    "limbs-of-longer-sources": ("neuron_counts[layer.sources].max(initial=count)", "count", HOLD),
    "limbs-to-floats": (
        "multiply_add(norm, splat(2.0**-51), units * splat(limbs.last_unit))",
        "units * splat(limbs.last_unit)",
        FORMS,
    ),
    "limbs-error-in-floats": ("units * splat(limbs.last_unit)", "units * splat(2.0**-400)", HOLD),
    "limbs-doubts": (" + np.ldexp(layer.doubts, point)", "", HOLD),
    "limbs-fraction": ("add_product(whole, above - whole_above, base)", "whole", FORMS),
    "limbs-carry": ("whole + load_strip(direct + first) + carried", "whole + load_strip(direct + first)", HOLD),
    "limbs-off-table": ("(1 - is_on(pattern, source)) * table + STRIP", "STRIP", FORMS),
    "limbs-all-planes": ("span + source - first] > plane", "span + source - first] > plane + 1", FORMS),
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
