"""Definition 3: a cell of a smallest polyhedral complex on whose cells the network is affine."""

import pspace


class Convex(pspace.Components):
    """Fewest convex pieces that meet face to face."""

    name = "convex"
    convexity = True

    def count(self, state: pspace.Census) -> int | tuple[int, int]:
        # One hidden layer bends along whole hyperplanes, and their arrangement is a complex already.
        if len(state.network.hidden) <= 1:
            return state.components
        # The proper regions are one such complex. No algorithm is known that finds a smallest.
        return self.lower_bound(state), state.regions

    def lower_bound(self, state: pspace.Census) -> int:
        # A cell lies in one open connected region, and one that is not convex takes two.
        return state.components + state.not_convex


@pspace.hookimpl
def pspace_definitions() -> list[type[pspace.Definition]]:
    return [Convex]
