"""The mutations of the proofs of counting without listing, laid out as in mutation_table.py."""

DRIFT, NEAR, CELLS = "margin_covers", "a_near_tie", "each_cell_of_a_walk"
LOOKS_TIED, SMALL_PRIMES = "only_look_tied", "with_small_primes"

_TABLEAU = {
    "tableau-row-error": ("2.0 * (scale * abs(form[c.size]) + 2.0 * w.slack)", "4.0 * w.slack", DRIFT),
    "tableau-pivot-rounding": ("t.drift += PIVOT_ROUNDING * t.norm", "t.drift += PIVOT_ROUNDING", DRIFT),
    "tableau-keeps-its-drift": ("old.norm + growth, old.drift", "old.norm + growth, 0.0", DRIFT),
    "tableau-norm": ("old.norm + growth,", "old.norm,", DRIFT),
    "tableau-measured-norm": ("largest = larger(norms + others, largest)", "largest = splat(1.0)", DRIFT),
    "tableau-margin": ("2.0 * t.drift * (1.0 + t.norm)", "2.0 * t.drift", DRIFT),
    "tableau-zero-pivot": ("max(-least(-largest), 1.0 / abs(entry))", "-least(-largest)", "a_zero_pivot"),
    "tableau-chart": ("scale * form[k] * cell.chart[k] - base", "scale * form[k] * cell.chart[k]", CELLS),
    "miss-margin": ("COLUMN_RANGE * total(sums) > margin_of(t)", "COLUMN_RANGE * total(sums) > 0.0", NEAR),
    "miss-range": ("COLUMN_RANGE * total(sums) > margin_of(t)", "total(sums) / 2 > margin_of(t)", CELLS),
    "miss-held": ("lanes_of(c, t.falling | movable, first)", "lanes_of(c, t.falling, first)", CELLS),
    "room-margin": ("margin, close = splat(margin_of(t)), 0", "margin, close = splat(0.0), 0", NEAR),
    "line-inner-high": ("smaller((ahead - margin) * inverse", "smaller(ahead * inverse", NEAR),
    "line-inner-low": ("smaller((behind - margin) * inverse", "smaller(behind * inverse", NEAR),
    "line-outer-high": ("smaller((ahead + margin) * inverse", "smaller(ahead * inverse", NEAR),
    "line-outer-low": ("smaller((behind + margin) * inverse", "smaller(behind * inverse", NEAR),
    "line-is-inside": ("inner_low < inner_high and earliest", "earliest", NEAR),
    "line-has-no-doubt": (" and earliest > -math.inf", "", NEAR),
    "line-point-radius": (
        "-values * inverse - margin * abs(inverse), -values * inverse + margin * abs(inverse)",
        "-values * inverse, -values * inverse",
        NEAR,
    ),
    "line-miss-margin": ("-larger(first, second)) > margin", "-larger(first, second)) > splat(0.0)", NEAR),
    "line-points-apart": (" and are_apart(c, count) else", " else", NEAR),
    "held-are-columns": ("held == bit_count(t.held) and has_room", "has_room", "exactly_tied"),
    "missing-sets": ("excluded |= rest if rest & (rest - 1) == 0 else 0", "excluded |= rest", "sets_that_miss"),
    "twins-make-faces": (" < line and not w.lower_dimensional:", " < line:", "opposite_twins"),
    "cell-is-in-range": (" or not is_in_range(c, length)", "", "out_of_range"),
}

_FLATS = {
    "flat-one-group": (
        "in range(1 + int(bits / (4 * PRIME_BITS)))",
        "in range(int(bits / (4 * PRIME_BITS)))",
        LOOKS_TIED,
    ),
    "flat-bits-of-the-path": ("bits += a.bits[a.path[step]]", "bits += 0.0", LOOKS_TIED),
    "flat-bits-of-the-first": ("a.bits[first] + a.bits[second]", "a.bits[second]", LOOKS_TIED),
    "flat-bits-of-the-second": ("a.bits[first] + a.bits[second]", "a.bits[first]", LOOKS_TIED),
    "flat-conclusive": ("prime.bit_length() > self._minor_bits", "True", SMALL_PRIMES),
    "flat-unlucky": ("            if size > 2:\n                return -1\n", "", "is_unlucky_on_a_plane"),
    "flat-unlucky-root": ("len({row.tobytes() for row in scaled}) < len(rows)", "False", SMALL_PRIMES),
    "flat-path-changes": ("name, min(a.unchanged, a.top)", "name, a.unchanged", SMALL_PRIMES),
    "flat-equal-keys": ("size == 2 or are_parallel(a, child, size, other, j)", "True", SMALL_PRIMES),
    "flat-key-at-infinity": ("splat((a.prime + 1.0) / 2)", "splat(0.0)", SMALL_PRIMES),
    "flat-independent": (" or not are_independent(a, flat, size, together)", "", SMALL_PRIMES),
}

COUNTING = _TABLEAU | _FLATS
