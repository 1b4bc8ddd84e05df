"""The mutations of the proofs about maxima, laid out as in mutation_table.py."""

TEST, RELAXED, WALK, NAMES = "error_of_a_test", "a_relaxed_maximum", "walk_of_maxima", "tests_with_one_name"
STABLE = "stable_entries"

UNITS = {
    "test-first-error": ("error = first[8 * w.size] * w.entry_scales[early] + ", "error = ", TEST),
    "test-second-error": (" + second[8 * w.size] * w.entry_scales[late]", "", TEST),
    "test-rounding": ("(error + norm * w.slack) * INFLATION", "error * INFLATION", TEST),
    "test-inflation": ("(error + norm * w.slack) * INFLATION", "(error + norm * w.slack)", TEST),
    "test-raised-scales": ("INFLATION + LEAST_ERROR if error", "INFLATION if error", "scales_far_apart"),
    "last-zero-may-win": ("is_copy = entry < last\n", "is_copy = entry <= last\n", WALK),
    "zeros-are-on-facets": ("w.keeps_cells == 1 or cell.opened", "cell.opened", WALK),
    "survey-keeps-faces": (" and not (takes_a_face and w.lower_dimensional)", "", WALK),
    "survey-keeps-ties": ("TIED if tie != NO_FACET and w.keeps_cells else BEATEN", "BEATEN", WALK),
    "winners-face-is-searched": ("WALKING if outcome != UNKNOWN else TOUCHED", "WALKING", WALK),
    "loser-is-strict": (" or 0 <= w.leaders[neuron] < neuron", "", WALK),
    "test-residues": ("range(size if second >= 0 else 0)", "range(0)", "exact_tie_of_entries"),
    "test-bits-of-leader": ("max(own, residues.bits[second]) + 1.0", "own + 1.0", "exact_tie_of_entries"),
    "test-bits-of-difference": ("residues.bits[second]) + 1.0", "residues.bits[second])", "exact_tie_of_entries"),
    "name-needs-a-zero": ("if w.layers.forms[w.places[zero] + 8 * w.size] == 0.0:", "if True:", NAMES),
    "name-needs-one-weight": ("alike = alone[reads.integers[alone] == ", "alike = alone[0 != ", NAMES),
    "name-needs-one-term": ("terms[reads.rows] == 1", "terms[reads.rows] >= 1", NAMES),
    "stable-entry-error": ("forms[leaders], error + error[leaders]", "forms[leaders], error[leaders]", STABLE),
    "stable-leader-error": ("forms[leaders], error + error[leaders]", "forms[leaders], error", STABLE),
    "stable-excess": ("+= excess[is_wide] / 2", "+= 0", STABLE),
    "stable-excess-unknown": ("used + count)] = excess[is_wide] / 2", "used + count)] = 0", STABLE),
    "stable-loser-is-below": ("np.minimum(np.floor(low[leaders]), 0) - 1", "-1", STABLE),
    "gap-entry-error": ("0.0, r.errors[entry] * scale + ", "0.0, ", RELAXED),
    "gap-leader-error": (" + r.errors[leader] * other", "", RELAXED),
    "gap-generators": ("if k < w.size else abs(gap)", "if k < w.size else 0.0", RELAXED),
    "unit-rival": ("return max(-gain * low, (1.0 - gain) * high) + others", "return others", RELAXED),
    "unit-others": ("(1.0 - gain) * high) + others", "(1.0 - gain) * high)", RELAXED),
    "unit-gain-rounding": ("r.errors[entry] += r.extents[entry] * (8.0", "r.errors[entry] += 0.0 * (8.0", RELAXED),
    "unit-shift-rounding": ("+= (extent + excess) * (8.0", "+= 0.0 * (8.0", RELAXED),
}
