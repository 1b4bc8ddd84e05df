"""A mutation for each term of each proof: its text, what replaces it, and the emulated tests that notice."""

from counting_mutations import COUNTING
from folding_mutations import FOLDING
from limb_mutations import LIMBS
from maxima_mutations import UNITS
from pruning_mutations import PRUNING
from section_mutations import SECTIONS
from wide_mutations import WIDE_BOXES

FORMS, RANGE, DECLINES = "any_pattern and unfused", "ends_of_the_range", "declines and unfused"
BOUNDS, WITNESS, POSITIVE = "lower_bounds", "a_witness and unfused", "proved_positive and unfused"
HADAMARD, RESIDUES, ELIMINATION = "hadamards_bound", "residues_are_those", "elimination and unfused"
WALK, MISLED, WIDE = "emulated_walk", "misled_walk", "of_the_wide_method"
CONE, NEAR, TERNARY = f"{WALK} and cone", f"{WALK} and near", f"{WALK} and (ternary or leaky)"
DEEP, JUDGED, RUINED = f"{WALK} and deep", "judges_ties", "ruined and unfused"

_ROUNDING_THE_NETWORK = {
    "slack-terms": ("(terms + 8) * 2.0**-52", "8 * 2.0**-52", FORMS),
    "slack-rounded-weights": ("(terms + 8) * 2.0**-52", "terms * 2.0**-52", FORMS),
    "slack-doubled": ("(terms + 8) * 2.0**-52", "(terms + 8) * 2.0**-53", FORMS),
    "slack-sources": ("max(*spans, 2 * size)", "2 * size", FORMS),
    "slack-coordinates": ("max(*spans, 2 * size)", "max(*spans, size)", FORMS),
    "direct-error": ("(slack * np.abs(forms)", "(slack**2 * np.abs(forms)", FORMS),
    "domain-row-error": ("errors = 2 * slack * np.abs(others)", "errors = slack * np.abs(others)", WALK),
    "coordinate-row-error": ("= -4 * self.rounded.slack", "= -self.rounded.slack", FORMS),
    "smallest-weight": ("np.maximum(powers - tops[matrix.rows], SMALLEST_POWER)", "powers - tops[matrix.rows]", RANGE),
    "normal-weights": ("SMALLEST_POWER = -500", "SMALLEST_POWER = -900", RANGE),
    "raised-weights": ("SMALLEST_POWER = -500", "SMALLEST_POWER = -100", RANGE),
    "slope-range": ("SLOPE_RANGE = 60", "SLOPE_RANGE = 6000", DECLINES),
    "largest-form": ("largest[here, 1].max() > LARGEST_FORM", "False", DECLINES),
    "largest-form-sources": (
        "norms[:, None] + np.abs(weights) @ largest[sources]",
        "norms[:, None] + np.ones(2)",
        DECLINES,
    ),
    "largest-form-slopes": (" * np.maximum(1, np.abs(slopes[here]))[:, None]", "", DECLINES),
}

_FORMS = {
    "inflation": ("INFLATION = 1.0 + 2.0**-20", "INFLATION = 1.0", "slack_covers"),
    "least-error": ("splat(INFLATION), splat(LEAST_ERROR))", "splat(INFLATION), splat(0.0))", RANGE),
    "spare-slack": ("multiply_add(norm, splat(slack), error)", "error", FORMS),
    "zero-needs-no-terms": ("where(error < splat(LEAST_BOUND)", "where(norm < splat(LEAST_BOUND)", RANGE),
    "absolute-weights": ("left, right = abs(left), abs(right)", "pass", FORMS),
    "absolute-weights-right": ("left, right = abs(left), abs(right)", "left = abs(left)", FORMS),
    "inherited-error": ("entry = splat(form[8 * k])", "entry = splat(form[8 * k] if k < size else 2.0**-160)", FORMS),
    "stale-base": ("if layer.base_stamp != previous.stamp:", "if layer.base_stamp < 0:", DEEP),
    "queued-sources": ("w.queued[neuron] != previous.stamp", "True", TERNARY),
    "row-error": ("-scale * error if norm > error", "0.0 if norm > error", FORMS),
    "row-of-a-blurred-form": ("-1.0 if error > 0.0 else 0.0", "0.0", RANGE),
    "row-scale": ("1.0 / norm if norm > error else 0.0", "1.0 / norm if norm > 0.0 else 0.0", RANGE),
}

_BOXES = {
    "layer-spread": ("< spread + error)", "< error)", WALK),
    "layer-error": ("< spread + error)", "< spread)", NEAR),
    "layer-zero-forms": ("if w.keeps_cells else 0  #", "if False else 0  #", DEEP),
    "layer-absolute-entries": ("spread = multiply_add(abs(entries)", "spread = multiply_add((entries)", WALK),
    "box-rounding": ("(high - low) / 2 + 2.0**-50", "(high - low) / 2", WALK),
    "box-size": ("bound if bound > -1.0 else -1.0", "bound", WALK),
    "box-offset": ("+ side) - offset", "+ side)", WALK),
    "box-is-proved": (
        "least_on_cell(w, cell, lane, 2 * (first + lane) + side) - offset",
        "(1 - 2 * side) * cell.table[lane]",
        WALK,
    ),
    "box-after-opening": ("cell.opened == w.size and not is_wide(w)", "not is_wide(w)", f"{WALK} and late"),
    "box-radius": ("-abs(entries) * load(cell.radius + k)", "splat(0.0)", BOUNDS),
    "box-absolute-entries": ("-abs(entries) * load(cell.radius + k)", "-entries * load(cell.radius + k)", BOUNDS),
    "box-error": (
        'middle[:], radius[:] = self.walk["fixed"],',
        "middle[:], radius[:] = (np.arange(self.pitch) < coordinates.is_box),",
        BOUNDS,
    ),
    "retired-walls": (
        "(least_on_box(w, cell, w.rows + wall * w.pitch) > 0.0)",
        "(least_on_box(w, cell, w.rows + wall * w.pitch) > -1e-9)",
        WALK,
    ),
    "coordinates-never-retire": (" & (wall > w.always)", "", WALK),
    "retired-wall-is-unlisted": ("place = other if listed_wall(w, cell, other)[0] == listed else place", "pass", WALK),
    "thinned-on": ("w.rows + 2 * item * w.pitch) > 0.0", "w.rows + 2 * item * w.pitch) > -1e-9", NEAR),
    "thinned-off": ("w.rows + (2 * item + 1) * w.pitch) > 0.0", "w.rows + (2 * item + 1) * w.pitch) > -1e-9", NEAR),
}

_MULTIPLIERS = {
    "constant-rounding": ("abs(constant) * (w.slack * (w.size + 1)) + UNDERFLOW", "UNDERFLOW", BOUNDS),
    "underflow": ("(w.size + 1)) + UNDERFLOW", "(w.size + 1))", BOUNDS),
    "always-has-no-weight": ("ALWAYS_VALUE = 2.0**-400", "ALWAYS_VALUE = 1.0", BOUNDS),
    "multiplier-sign": ("larger(splat(suggested), splat(0.0))", "splat(suggested)", BOUNDS),
    "multiplier-size": ("0.0)), splat(LARGEST_MULTIPLIER))", "0.0)), splat(1e999))", BOUNDS),
    "constant-size": ("constant if abs(constant) < LARGEST_MULTIPLIER else 0.0", "constant", BOUNDS),
    "errors-of-walls": ("negated[size] = coordinates.is_box, 1, 1", "negated[size] = coordinates.is_box, 1, 0", BOUNDS),
    "opposite-wall": (" & (w.reach[wall] == 2.0)", "", RUINED),
    "pivot-is-blocked": ("if not step < FAR:", "if False:", RUINED),
    "facet-pivot-is-blocked": ("if not blocked < FAR:", "if False:", RUINED),
    "remainder": ("(least_on_box(w, cell, sums) - rounding)", "(sums[w.size] - rounding)", BOUNDS),
    "chart-equation": ("cell.chart[k] = cell.orthant[k] = sign", "cell.chart[k], cell.orthant[k] = 1.0, sign", WALK),
    "sign-is-proved": (
        "if least_on_cell(w, cell, lane, wall) > 0.0",
        "if least_on_cell(w, cell, lane, wall) > -1e-9",
        NEAR,
    ),
}

_WITNESSES = {
    "witness-size": ("wrong |= 15 & ~lanes(abs(varied) < splat(1.0))", "pass", WITNESS),
    "witness-orthant": ("wrong |= lanes(abs(orthant) > zero) & ~lanes(varied * orthant > zero)", "pass", WITNESS),
    "witness-orthant-strict": ("~lanes(varied * orthant > zero)", "lanes(varied * orthant < zero)", WITNESS),
    "witness-fixed-entries": ("store(point + k, varied + load(w.fixed + k))", "pass", WITNESS),
    "witness-errors": (
        "negated[size] = coordinates.is_box, 1, 1",
        "negated[size] = coordinates.is_box, 1e-9, 1",
        WITNESS,
    ),
    "witness-walls": ("for row in range(0, cell.rows, 4):", "for row in range(0, cell.rows - 1, 4):", WITNESS),
    "witness-far-rows": ("wrong |= not dot(w, w.rows + 2 * far_row * w.pitch, point) > 0.0", "pass", WITNESS),
    "witness-side": (" & (dot(w, w.rows + wall * w.pitch, point) > 0.0)", "", WITNESS),
    "parent-witness": ("elif height > 0.0 and", "elif height > -1.0 and", "through_the_witness"),
    "new-witness": (
        "if is_inside(w, cell, point, 2 * item + 1 - side):",
        "if is_inside(w, cell, point, 2 * item + 1 - side) | True:",
        MISLED,
    ),
    "centre-witness": (
        "return is_inside(w, cell, point, wall)",
        "return is_inside(w, cell, point, wall) | True",
        MISLED,
    ),
    "reused-witness": ("if not is_witnessed(w, cell, 2 * item + side):", "if False:", NEAR),
    "no-witness": ("clear_floats(point, w.pitch)\n    return untied", "pass\n    return untied", NEAR),
    "opened-witness": (
        "if not is_inside(w, cell, witness, w.always):",
        "if not is_inside(w, cell, witness, w.always) | True:",
        WALK,
    ),
    "far-row-before-opening": ("UNKNOWN if doubtful else BOTH", "BOTH", WALK),
    "wide-parent-witness": ("w.pitch, cell.witness) > 0.0:", "w.pitch, cell.witness) > -1e-9:", "through_the_witness"),
    "unproved-domain-row": ("ON if finding[0] == ON else BOTH", "BOTH if finding[0] == BOTH else ON", WALK),
}

_TIES = {
    "positive-multipliers": (
        "if not multipliers_are_positive(w, cell, columns, count, wall, sign):",
        "if False:",
        HADAMARD,
    ),
    "independent-walls": ("if not off < 0.25:", "if False:", POSITIVE),
    "defect": ("smallest > 2.0 * defect * largest", "smallest > 0.0", POSITIVE),
    "defect-doubled": ("smallest > 2.0 * defect * largest", "smallest > defect * largest", POSITIVE),
    "strictly-positive": ("smallest > 2.0 * defect * largest", "smallest >= 2.0 * defect * largest", POSITIVE),
    "defect-of-errors": (" - row[w.size] * length", "", POSITIVE),
    "absolute-defect": (
        "abs(dot(w, row, direction) - (other == index))",
        "dot(w, row, direction) - (other == index)",
        POSITIVE,
    ),
    "worst-defect": ("max(defect, off)", "off", POSITIVE),
    "largest-estimate": ("max(largest, abs(estimate) + error)", "estimate", POSITIVE),
    "absolute-length": ("sums = abs(load(vector))", "sums = load(vector)", POSITIVE),
    "estimate-error": ("min(smallest, estimate - error)", "min(smallest, estimate)", POSITIVE),
    "direction-length": ("-target[w.size] * length_of(w, direction)", "-target[w.size]", POSITIVE),
    "zero-form": ("count == 0 and w.rows[wall * w.pitch + w.size] == 0.0", "count == 0", WALK),
    "most-walls": ("count > MOST_WALLS", "False", "too_many_walls"),
    "one-group": ("groups = int(bits / (4 * PRIME_BITS)) + 1", "groups = 1", "three_lines"),
    "groups-round-up": ("int(bits / (4 * PRIME_BITS)) + 1", "max(int(bits / (4 * PRIME_BITS)), 1)", HADAMARD),
    "bits-of-every-line": (
        "own, second = residues.bits[lines[index]]",
        "own, second = residues.bits[lines[index]] * (index < count)",
        HADAMARD,
    ),
    "enough-tables": (
        "        residues.wanted_groups = groups\n        return False",
        "        return True",
        "three_lines",
    ),
    "every-group": ("return group == groups", "return group > 0", "three_lines"),
    "every-prime": ("return nonzero == 0", "return nonzero != 15", ELIMINATION),
    "pivot-for-every-prime": ("> zero) == 15 else column", "> zero) != 0 else column", ELIMINATION),
    "no-pivot": ("if column < 0:\n            return False", "if column < 0:\n            return True", ELIMINATION),
    "elimination-is-reduced": (
        "store(row + 4 * k, reduced(combined, primes, inverses))",
        "store(row + 4 * k, combined)",
        ELIMINATION,
    ),
    "prime-size": ("primes_up_to(2**23)", "primes_up_to(2**24)", "primes_are_as_large"),
    "distinct-primes": (
        "np.fromiter(primes_up_to(2**23), np.int64, count)",
        "np.full(count, next(primes_up_to(2**23)))",
        "primes_are_as_large",
    ),
    "norm-absolute-weights": ("block.columns, abs(block.numerators))", "block.columns, block.numerators)", RESIDUES),
    "norm-gains": ("norms * abs(self._gains[here]).max(axis=1)", "norms", RESIDUES),
    "norm-absolute-gains": ("abs(self._gains[here])", "self._gains[here]", RESIDUES),
    "residue-signs": ("np.where(integers < 0, -1, 1)[:, None]", "1", RESIDUES),
    "residue-limbs": ("rest >> _LIMB, (power << _LIMB) % primes", "rest * 0, power", RESIDUES),
    "residue-sums-are-exact": ("if added & 127 == 0:", "if False:", RESIDUES),
    "residue-products-are-exact": (
        "reduced(weight * load(gains + 4 * (2 * source + is_on(w.pattern, source))), primes, inverses)",
        "weight * load(gains + 4 * (2 * source + is_on(w.pattern, source)))",
        RESIDUES,
    ),
    "residues-of-leaks": ("elif passes_on(w, source)", "elif is_on(w.pattern, source)", RESIDUES),
    "stale-line": (" if w.residues.stamps[2 * line] == stamp_of(w, line) else 0", "", TERNARY),
    "stale-source": ("w.first_neuron + source) < groups:", "w.first_neuron + source) < 0:", DEEP),
    "short-source": ("w.first_neuron + source) < groups:", "w.first_neuron + source) < 1:", DEEP),
    "stale-leak": ("source >= 0 and passes_on(w, source)", "source >= 0 and is_on(w.pattern, source)", TERNARY),
    "short-line": ("and filled_groups(w, line) < groups:", "and filled_groups(w, line) < 1:", HADAMARD),
    "zero-is-off": ("return OFF if tie == EVERYWHERE else wall & 1", "return wall & 1", DEEP),
}

_FACES = {
    "tie-touches": ("touches &= 1 - w.strict[cell.columns[columns[index]]]", "touches = 0", WALK),
    "off-walls-are-weak": ("strict[self.first_neuron :, 0] = 1", "strict[self.first_neuron :] = 1", WALK),
    "sides-are-weak": ("strict[:size, 0] = openers[:size] >= self.first_neuron", "strict[:size, 0] = 1", WALK),
    "cones-have-no-infinity": ("|= not (coordinates.is_box or coordinates.conic)", "|= True", CONE),
    "rim-of-a-chart": ("if w.conic and cell.opened < w.size:", "if False:", CONE),
    "facet-on-the-rim": (
        "(1 if cell.orthant[0] < 0.0 else 0) if cell.opened == 1 else NO_FACET, 1",
        "NO_FACET, 1",
        CONE,
    ),
    "judged-neuron-touches": (
        'if verdict == layout.ON and self.walk["lower_dimensional"]',
        "if verdict < 0",
        JUDGED,
    ),
    "origin-of-a-cone": ("self.position <= origin < self.stop", "False", CONE),
    "strict-sign-is-no-tie": ("return untied(wall & 1)", "return wall & 1, -1, 0", WALK),
    "tie-of-one-wall": (" if tie == EVERYWHERE else NO_FACET", "", WALK),
    "facet-ties": ("w.ties[2 * tie + 1] == wall or ", "", DEEP),
    "facet-zero-forms": (" or w.ties[2 * tie + 1] == EVERYWHERE", "", DEEP),
    "facet-judged-twins": ("next(twins, layout.NO_FACET)", "layout.NO_FACET", JUDGED),
    "facet-judged-zero": (" if any(form) else layout.EVERYWHERE", "", JUDGED),
    "facet-is-proved": ("return decide(w, rest, 0, wall >> 1)[0]", "return BOTH", WALK),
    "unproved-facet": ("elif verdict != wall & 1:", "elif False:", NEAR),
    "unproved-facets-are-withdrawn": ("masks.count = owners.count = first_entry", "pass", NEAR),
    "facet-leaves-its-orthant": ("if cell.missing >= 0 or cell.pinned:", "if cell.pinned:", MISLED),
}

_COORDINATES = {
    "cone-needs-no-biases": ("if not (biased or affine) and (rows", "if (rows", WALK),
    "cone-needs-the-origin": (" and (rows[:, -1] >= 0).all():", ":", CONE),
    "cone-keeps-its-rows": ("rows[:0] if _has_inner_apex(problem, rows) else rows[rows[:, -1] == 0]", "rows[:0]", CONE),
    "apex-is-inside": ("shift.dense()) > 0).all())", "shift.dense()) >= 0).all())", CONE),
    "cone-is-no-line": ("if cone and cone.size > 1:", "if cone:", WALK),
    "openers-are-first": (" or chosen[-1] >= count:", ":", "walk_in_charts"),
    "far-rows-are-kept": ("rows[~far]]), rows[far]", "rows[~far]]), rows[:0]", WALK),
}

FACE, FLAT, NEXT_TO = "every_face and none", "flat_is_near and unfused", "next_to_a_face"
ANY_SIGN, ON_A_FACE, ASKED = "any_sign and unfused", "bounds_on_a_face", "asked_on_them"
AGREES, GAP, ACROSS = "an_agreement and none", "a_gap and unfused", "across_a_tied"

_FLATS = {
    "leverage": ("return 2.0 * longest if", "return longest if", FLAT),
    "leverage-of-every-direction": ("max(longest, length_of(w, direction))", "length_of(w, direction)", FLAT),
    "pinned-walls-are-independent": ("if defect_of(w, cell, pinned, count) < 0.25 else", "if True else", FLAT),
    "directions-keep-the-constant": ("load(direction + k) * load(w.free + k)", "load(direction + k)", FLAT),
    "residual-errors": ("point)) - 2.0 * row[w.size]", "point)) - row[w.size]", FLAT),
    "absolute-residuals": ("residuals += abs(dot(w, row, point))", "residuals += dot(w, row, point)", FLAT),
    "every-residual": ("residuals += abs(", "residuals = abs(", FLAT),
    "wall-holds-nearby": ("> distance * length_of(w, row)", "> 0.0", FLAT),
    "wall-length": ("> distance * length_of(w, row)", "> distance", FLAT),
    "face-point-size": ("smaller(larger(load(point + k), splat(-1.0)), splat(1.0))", "load(point + k)", NEXT_TO),
    "face-point-fixed-entries": ("multiply_add(within, load(w.free + k), load(w.fixed + k))", "within", NEXT_TO),
    "face-point-side": ("inside = holds_near(w, wall, point, distance)", "inside = True", NEXT_TO),
    "face-point-walls": ("inside &= holds_near(w, own, point, distance)", "pass", NEXT_TO),
    "face-point-opposite-sides": (
        "not is_side_of_box(w, own) or holds_near(w, own ^ 1, point, distance)",
        "True",
        NEXT_TO,
    ),
    "face-point-far-rows": ("inside &= holds_near(w, 2 * far_row, point, distance)", "pass", NEXT_TO),
    "face-witness-is-proved": ("return FOUND if inside else UNKNOWN", "return FOUND", "every_face and thin"),
    "face-witness-ties": (
        "inside &= holds_near(w, strict_tie(w, index), point, distance)",
        "pass",
        "every_face and thin",
    ),
    "face-witness-sign": ("(cell.pinned == 0 or is_inside_face(w, cell, cell.witness, wall))", "True", "off_its_face"),
    "face-parent-witness": (" and (cell.pinned == 0 or is_witnessed(w, cell, 2 * item + side))", "", "off_its_face"),
    "leverage-is-copied": ("cell.grazed, cell.pinned, cell.leverage", "cell.grazed, cell.pinned, 0.0", FACE),
}

_PINS = {
    "equation-errors": ("load(row + k) * load(w.negated + k) if suggested", "-load(row + k) if suggested", ON_A_FACE),
    "equation-size": (
        "splat(abs(suggested)), splat(LARGEST_MULTIPLIER))",
        "splat(abs(suggested)), splat(1e999))",
        ON_A_FACE,
    ),
    "only-pins-are-equations": (
        "if is_pinned(cell, j):\n            add_equation",
        "if cell.pinned:\n            add_equation",
        "every_face and misled",
    ),
    "only-pins-have-any-sign": (
        "smallest if is_pinned(cell, columns[index]) else",
        "smallest if cell.pinned else",
        ANY_SIGN,
    ),
    "pinned-estimates-count": ("max(largest, abs(estimate) + error)", "max(largest, estimate + error)", ANY_SIGN),
    "pins-are-independent": ("return defect < 0.25 and smallest >", "return smallest >", ANY_SIGN),
    "sign-of-a-tie": ("sign * dot(w, target, direction)", "dot(w, target, direction)", ANY_SIGN),
    "zero-on-a-face": (
        "if not is_pinned(cell, columns[index]):\n            touches",
        "if True:\n            touches",
        FACE,
    ),
    "pins-stay": ("0 if is_pinned(cell, j) else (objective", "0 if False else (objective", FACE),
    "flat-rows-stay": ("entries[4 * j] if is_pinned(cell, j) else 0.0", "entries[4 * j]", FACE),
    "pinned-tie-is-proved": (" or not is_tie(w, cell, columns, count, wall, sign):", ":", FACE),
    "empty-face-is-proved": (
        "EMPTY if least_on_cell(w, cell, 0, wall) > 0.0",
        "EMPTY if least_on_cell(w, cell, 0, wall) > -1e-9",
        FACE,
    ),
    "strict-pins-leave-nothing": (
        "            return EMPTY\n        cell.pinned |=",
        "            pass\n        cell.pinned |=",
        f"{FACE} or {AGREES}",
    ),
    "a-pin-is-not-strict": (" and not is_pinned(cell, columns[index]):", ":", "every_face and noisy"),
    "strict-flat-wall": ("if is_left_out(w, wall):", "if False:", f"{FACE} or {AGREES}"),
    "closed-sets-keep-strict-walls": (" and (w.lower_dimensional == 1 or wall == 0)", "", AGREES),
    "nothing-lies-at-infinity": ("(w.lower_dimensional == 1 or wall == 0)", "w.lower_dimensional == 1", AGREES),
    "pin-needs-a-column": (
        "    if column <= 0:\n        return UNKNOWN\n    cell.pinned |= 1 << column",
        "    cell.pinned |= 1 << max(column, 0)",
        "noisy or misled_walk",
    ),
    "pins-fit-a-word": ("if w.size >= WIDE or is_wide", "if is_wide", "no_room"),
    "pin-has-room": (
        " or cell.rows + 2 >= w.row_capacity:\n        return UNKNOWN",
        ":\n        return UNKNOWN",
        "no_room",
    ),
    "fresh-copy-has-no-pins": ("if cell.missing >= 0 or cell.pinned:", "if cell.missing >= 0:", "every_face"),
    "ties-shape-faces": (
        "note_tie(w, cell, neuron, NO_FACET)",
        "pass",
        f"{FACE} or {ASKED}",
    ),
    "judged-ties-shape-faces": ("if w.lower_dimensional and verdict == ON and is_neuron(w, item):", "if False:", ASKED),
    "unproved-tie-is-kept": ("cell.ties -= outcome == EMPTY", "cell.ties -= outcome != FOUND", ASKED),
    "skipped-tie-is-kept": ("cell.ties -= outcome == EMPTY", "cell.ties -= outcome != UNKNOWN", "begin_at_each"),
    "unproved-face-is-searched": ("return TOUCHED if outcome == UNKNOWN else WALKING", "return WALKING", FACE),
    "face-beyond-the-chart": (
        "if w.conic and cell.opened < w.size and outcome == EMPTY",
        "if False and outcome == EMPTY",
        FACE,
    ),
    "exact-cell-has-ties": (
        "walls |= {neuron for neuron in self.memory.tied_neurons() if neuron < self.memory.neuron}",
        "pass",
        ASKED,
    ),
    "exact-cone-lacks-its-origin": ("{senses.index(1)} if 1 in senses else set()", "set()", ASKED),
    "codimension": ("pins & (pins - 1), count + 1", "0, count + 1", FACE),
}

_AGREEMENTS = {
    "every-gap": ("gap < w.neurons + readout.width:", "gap < w.neurons + 1:", AGREES),
    "agreement-has-a-witness": ("find_interior(w, part) if outcome == FOUND else outcome", "outcome", AGREES),
    "gaps-of-each-function": ("if w.asked[2] != w.function:", "if w.function < 0:", AGREES),
    "gaps-of-each-region": ("    w.function = -1\n", "", AGREES),
    "stale-gap-base": ("readout.stamp, readout.base_stamp = w.stamp, -1", "readout.stamp = w.stamp", AGREES),
    "stale-gap-residues": (
        "readout.stamp, readout.base_stamp = w.stamp, -1",
        "readout.stamp, readout.base_stamp = 1, -1",
        GAP,
    ),
    "function-errors": ("forms.shape[1]), rounded.slack)", "forms.shape[1]), 2.0**-100)", GAP),
    "smallest-coefficient": (
        "np.maximum(powers - exponents[forms.rows % len(exponents)], SMALLEST_POWER)",
        "powers - exponents[forms.rows % len(exponents)]",
        GAP,
    ),
    "gap-norm": ("self.bits[-circuit.output.width :] += 1", "pass", GAP),
    "gap-residues": ("        if gap >= 0:", "        if False:", GAP),
    "gap-residues-of-each-function": ("(w.function * residues.groups + group)", "group", GAP),
    "band-start": ("first, end = read.argmax(axis=1),", "first, end = read.argmax(axis=1) + 1,", "bands"),
    "band-end": (
        "read.shape[1] - read[:, ::-1].argmax(axis=1)",
        "read.shape[1] - 1 - read[:, ::-1].argmax(axis=1)",
        "bands",
    ),
    "band-of-every-lane": ("grouped.any(axis=2)", "grouped[:, :, :7].any(axis=2)", "bands"),
    "bands-may-fall": ("while place > 0 and sources[place - 1] >= neuron:", "while False:", "bands"),
    "last-digit": ("np.sign(digits[p]) if digits[p] else sign", "sign or np.sign(digits[p])", ACROSS),
    "last-digit-that-is-not-zero": ("np.sign(digits[p]) if digits[p] else sign", "np.sign(digits[p])", ACROSS),
    "mixed-radix": ("for earlier in range(p):", "for earlier in range(0):", ACROSS),
    "way-out": ("(-sign if words[row, word] & place else sign)", "sign", ACROSS),
    "level-is-off": ("sign * outwards > 0", "sign * outwards >= 0", ACROSS),
    "axis-leaves-the-facet": ("            if outwards:\n                break", "            break", ACROSS),
    "slopes-beyond-the-facet": (
        "bit = np.int64(words[row, word] & place != 0)",
        "bit = np.int64(words[row, word] & ~masks[row, word] & place != 0)",
        ACROSS,
    ),
}

ANY_ROWS, SURVEY, MAXIMA = "any_rows_within", "misled_survey", "forms_and_maxima"

_GEOMETRY = {
    "wall-errors": ("-row[p.size] * LARGEST_ENTRY if", "2.0**-50 if", ANY_ROWS),
    "vertex-residual": ("load(p.tolerances + place) + splat(residual)", "load(p.tolerances + place)", SURVEY),
    "vertex-parts": ("parts[k] = 2.0 * p.tolerances[place]", "parts[k] = 0.5 * p.tolerances[place]", ANY_ROWS),
    "vertex-is-inside": ("15 & ~(lanes(slacks > errors) | own)", "0", SURVEY),
    "vertex-is-well-inside": ("lanes(slacks > errors)", "lanes(slacks > splat(-(2.0**-99)))", ANY_ROWS),
    "every-wall-is-checked": ("count += 1 - listed[wall]", "pass", SURVEY),
    "edges-have-two-ends": ("return not wrong and 2 * p.face_count == degree * p.vertices", "return True", SURVEY),
    "volume-slack-errors": ("(slacks[place] + errors[place]) * side.upper", "slacks[place] * side.measure", ANY_ROWS),
    "volume-edge-errors": ("edge.measure / (1.0 - error) if", "edge.measure * (1.0 + 2.0**-50) if", ANY_ROWS),
    "readout-errors": ("found[:, -1], largest)", "0 * found[:, -1], largest)", MAXIMA),
    "maximum-by-duality": ("least_on_cell(w, cell, 0, wall)\n    share", "dot(w, row, vertex)\n    share", MAXIMA),
    "maximum-at-a-witness": ("        if is_inside(w, cell, point, w.always):\n", "        if True:\n", MAXIMA),
    "grazed-facet": ("cell.grazed |= (tie >= 0) | (", "cell.grazed |= (", "grazes"),
    "grazed-corner": (" | (touches & (verdict == ON))", "", "grazes"),
}

MUTATIONS = (
    _GEOMETRY | _ROUNDING_THE_NETWORK | _FORMS | _BOXES | _MULTIPLIERS | _WITNESSES | _TIES | _FACES | _COORDINATES
) | (_FLATS | _PINS | _AGREEMENTS | SECTIONS | UNITS | PRUNING | WIDE_BOXES | FOLDING | LIMBS | COUNTING)
