"""The mutations of the proofs of folding, laid out as in mutation_table.py."""

COLUMNS = "first_columns"
FIXED, REACH, SCREENING = "test_fixed_point", "reach_of_forms", "screening_closes"
ENCLOSED = "a_product_is_enclosed"
DOUBTS, BITS, TOLD = "within_its_doubts", "bits_that_it_leaves_out", "told_of_the_doubts"

FOLDING = {
    "fixed-quotients": ("_bound(inexact * _power(exponent),", "_bound(0 * inexact,", FIXED),
    "fixed-truncation": (".sum(axis=1) * DROPPED * _power(exponent)", ".sum(axis=1) * 0.2 * _power(exponent)", FIXED),
    "fixed-measured-sizes": ("_bound(norms + self.errors, present)", "_bound(norms, present)", FIXED),
    "fixed-inherited": ("np.column_stack([values.errors, ", "np.column_stack([0 * values.errors, ", FIXED),
    "fixed-weights": ("self._errors * values.sizes.max()", "self._errors * 0", FIXED),
    "fixed-dropped-places": ("(DROPPED + skipped)", "(0.1 + skipped)", FIXED),
    "fixed-skipped-places": ("(DROPPED + skipped)", "DROPPED", FIXED),
    "fixed-rounded-bounds": ("(rounded * INFLATION + FLOOR) * present", "(rounded + FLOOR) * present", FIXED),
    "fixed-underflow": ("(rounded * INFLATION + FLOOR) * present", "rounded * INFLATION * present", FIXED),
    "fixed-overflow": ("if not rounded.max(initial=0) < CEILING:", "if False:", FIXED),
    "residues-in-digits": ("if size <= room:", "if size <= 4 * room:", "sums_of_residues"),
    "residues-of-long-sums": (" * factor.longest_sum\n", "\n", "sums_of_residues"),
    "product-inherited": ("given.errors + sizes * slack", "sizes * slack", ENCLOSED),
    "product-rounding": ("given.errors + sizes * slack", "given.errors", ENCLOSED),
    "product-underflow": (" + FLOOR * (sizes != 0)", "", ENCLOSED),
    "product-small-weights": ("(abs(weights) + FLOOR)", "abs(weights)", ENCLOSED),
    "names-are-no-hash": ("found[unequal] = unequal", "pass", "no_rows_alike"),
    "names-cancel-if-opposite": ("keepdims=True) == 0", "keepdims=True) < 9", "only_opposite"),
    "names-cancel-if-alike": (" & (patches[:, :1] == patches[:, -1:])", "", "only_opposite"),
    "reach-points": ("sizes[:, :size] @ self.points.errors.T + ", "", REACH),
    "reach-variables": ("((highs - lows) / 2))[:, None]", "((highs - lows) / 4))[:, None]", REACH),
    "reach-errors": ("(errors + rounding)[:, None]", "rounding[:, None]", REACH),
    "reach-rounding": ("(errors + rounding)[:, None]", "errors[:, None]", REACH),
    "screen-errors": ("forms, numbers.errors + numbers.float_slack", "forms, numbers.float_slack", SCREENING),
    "screen-never-on-if-exact": ("(numbers.errors[units] == 0) & ~(is_there", "~(is_there", SCREENING),
    "screen-never-on-of-relus": ("bool), reach.lows != 0)", "bool), reach.lows > 1)", SCREENING),
    "screen-leaders-error": ("errors[leaders[close]] + errors[close]", "errors[close]", SCREENING),
    "screen-losers-error": ("errors[leaders[close]] + errors[close]", "errors[leaders[close]]", SCREENING),
    "variable-norms": ("columns, sizes[twins], before", "columns, sizes[twins] / 2**12, before", f"{DOUBTS} or {BITS}"),
    "variable-ends": ("np.array([lows, highs]), -exponents", "np.array([lows, lows]), -exponents", BITS),
    "stand-in-doubts": ("sums.integers(), sums.errors.copy()", "sums.integers(), sums.errors / 64", DOUBTS),
    "stand-in-output-errors": ("self.doubts[nodes] * (nodes >= self.neurons)", "self.doubts[nodes] * 0", DOUBTS),
    "stand-in-bars": ("rational(bar) - doubt for", "rational(bar) for", "bar_is_lowered"),
    "cube-points": ("np.append(0, radii / powers)", "np.append(0, radii / powers * 0.99)", COLUMNS),
    "cube-powers": ("r.denominator.bit_length() + 1)", "r.denominator.bit_length() - 1)", COLUMNS),
    "kernel-doubts": ("doubts += np.ldexp(problem.doubts[here],", "doubts += np.ldexp(0 * problem.doubts[here],", TOLD),
    "kernel-rounded-sources": (
        "stage.reads.rows[found[stage.reads.columns]]] = True",
        "stage.reads.rows[:0]] = True",
        TOLD,
    ),
}
