from collections import Counter

import pytest
from networks import SMALL_CASES, small_case

import pspace


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case["name"])
def test_regions_by_dimension(case, engine):
    network, domain = small_case(case)
    regions = list(pspace.regions(network, domain=domain, lower_dimensional=True, engine=engine))
    assert Counter(str(region.dimension) for region in regions) == case["by_dimension"]
    assert [region.pattern for region in regions] == sorted({region.pattern for region in regions})
    proper = list(pspace.regions(network, domain=domain, engine=engine))
    assert proper == [region for region in regions if region.proper]
    assert len(proper) == case["counts"]["proper"]
