"""The mutations of the proof of a level set's face, laid out as in mutation_table.py."""

MOVED, WRONG = "proved_section and moved", "proved_section and wrong"

SECTIONS = {
    "corner-first-row": ("with_row(w, a, 1.0, 0.0)", "with_row(w, a, 1.0, 0.0)[0], 0.0", MOVED),
    "corner-second-row": ("bound, shift = with_row(w, b,", "bound, _ = with_row(w, b,", MOVED),
    "corner-plane-row": ("bound, shift = with_row(w, c,", "bound, _ = with_row(w, c,", MOVED),
    "corner-doubt": ("3.0 * shift / turn", "0.25 * shift / turn", MOVED),
    "corner-turns-left": ("(turn > 0.0) & (corner.doubt <", "(turn != 0.0) & (abs(corner.doubt) <", WRONG),
    "corner-is-precise": ("MOST_CORNER_DOUBT = 2.0**-16", "MOST_CORNER_DOUBT = 1.0", MOVED),
    "corner-in-the-cube": ("abs(point[k]) + corner.doubt < 1.0", "abs(point[k]) < 1.0", MOVED),
    "corners-box": ("splat((w.corners + index).doubt) * load(w.free + k)", "splat(0.0)", MOVED),
    "corner-signs": ("> LARGEST_NORM * corner.doubt", "> 0.0", MOVED),
    "corner-ties": ("tie = tie_of(w, cell, wall)", "tie = EVERYWHERE", WRONG),
    "corner-zeros": (
        "((wall >> 1) - w.first_neuron) ^ 7, 0)",
        "((wall >> 1) - w.first_neuron) ^ 7, 1 - wall % 2)",
        WRONG,
    ),
    "corners-are-enough": ("count >= w.size - 1, w.cells", "True, w.cells", WRONG),
    "corners-share-edges": ("(corner.after == following.before) & ", "", WRONG),
    "corners-go-round-once": (" & ((index == 0) | (corner.before != w.corners.before))", "", WRONG),
    "segment-has-two-ends": ("(count == 2) & ", "", WRONG),
    "segment-is-on-the-plane": (" & ((corner.before if index else corner.after) == plane)", "", WRONG),
    "corners-in-the-domain": (
        "if not is_neuron(w, wall >> 1) and not has_signs(",
        "if False and not has_signs(",
        WRONG,
    ),
}
