"""Definition 4: a maximal open connected set on which the network is affine."""

import pspace

MOST_WEIGHTS = 2 * 10**6  # to merge neurons, a convolution must be written out


class OpenConnected(pspace.Components):
    """Regions with one function, joined across facets."""

    name = "open-connected"
    paper_number = 4

    def same_count_as(self, batch: pspace.Batch) -> pspace.Network | None:
        return kinks(batch)


def kinks(batch: pspace.Batch) -> pspace.Network | None:
    """With one hidden layer, it bends along all of each hyperplane whose neurons do not cancel (Theorem 4.2)."""
    network = batch.network
    if len(network.hidden) > 1 or network.maxima or any(layer.weights.size > MOST_WEIGHTS for layer in network.hidden):
        return None
    return pspace.merged(network, domain=batch.domain)


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [OpenConnected]
