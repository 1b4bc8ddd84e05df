"""The table of mutations keeps up with the source. `tox -e mutations` applies them."""

import ast

from mutation_table import MUTATIONS
from mutations import places


def test_each_mutation_has_one_place_and_leaves_a_program():
    for name, (old, new, _) in MUTATIONS.items():
        found = places(old)
        assert len(found) == 1, f"the text of {name} occurs {len(found)} times in the source"
        source = found[0].read_text("utf-8")
        assert ast.dump(ast.parse(source.replace(old, new))) != ast.dump(ast.parse(source)), name
