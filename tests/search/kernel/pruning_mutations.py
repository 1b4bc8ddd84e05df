"""The mutations of the relaxation and its guards, laid out as in mutation_table.py."""

STEPS, GUARDS, BARS = "step_of_a_relaxation", "eager_guards_lose", "eager_guards_keep"

PRUNING = {
    "range-low-spread": ("value - (radius + spread + error)", "value - (radius + error)", STEPS),
    "range-high-spread": ("value + (radius + spread + error)", "value + (radius + error)", STEPS),
    "range-low-error": ("value - (radius + spread + error)", "value - (radius + spread)", STEPS),
    "range-high-error": ("value + (radius + spread + error)", "value + (radius + spread)", STEPS),
    "range-radius": ("multiply_add(abs(entries), splat(cell.radius[k]), radius), norm", "radius, norm", STEPS),
    "relaxed-slack": ("norm + spread, r.slack)", "norm + spread, 0.0)", STEPS),
    "row-generators": ("store(r.spreads + node, spread + error)", "store(r.spreads + node, error)", STEPS),
    "row-relaxed-error": ("store(r.spreads + node, spread + error)", "store(r.spreads + node, spread)", STEPS),
    "output-shift": ("(most + least) * splat(0.5)", "zero", STEPS),
    "output-radius": ("(most - least) * splat(0.5)", "(most - least) * splat(0.25)", STEPS),
    "output-rounding": ("splat(8.0 * w.size * r.slack)", "zero", STEPS),
    "output-steep-leak": ("error * larger(abs(leak), one)", "error", STEPS),
    "no-generator-left": ("r.errors[node] += r.radii[node]", "pass", STEPS),
    "relaxed-absolute-weights": ("r.errors[source], abs(left), abs(right)", "r.errors[source], left, right", STEPS),
    "relaxed-shifts": ("accumulate(cell.chart[k], shifts[0]", "accumulate(0.0, shifts[0]", STEPS),
    "stale-generators": ("store_eight(sums + 8 * k, (zero, zero))", "pass", STEPS),
    "narrowed-low": ("r.lows[neuron] = near", "r.lows[neuron] = near + r.spreads[neuron]", STEPS),
    "narrowed-high": ("r.highs[neuron] = -near", "r.highs[neuron] = -near - r.spreads[neuron]", STEPS),
    "guard-on-the-cell": ("return least_on_cell(w, cell, 0, wall) > 0.0", "return True", GUARDS),
    "every-comparison-holds": ("return index == w.comparisons", "return index > 0", GUARDS),
    "every-objective-fails": ("for index in range(w.objectives):", "for index in range(min(w.objectives, 1)):", BARS),
}
