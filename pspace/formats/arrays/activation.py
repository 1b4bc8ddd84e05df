"""The activation that a user names for bare weights, as the slope of a neuron that is off."""

from gmpy2 import mpq

from pspace.exact.rationals import rational
from pspace.model.network import Network
from pspace.support.errors import InputError, reading, shown

_FLOAT32_ROUNDING = mpq(1, 2**24)


def slope_of(activation: str) -> mpq:
    name, colon, slope = str(activation).strip().lower().partition(":")
    if name == "relu" and not colon:
        return mpq(0)
    with reading(f"the activation {shown(activation)}"):
        if name == "leaky" and slope:
            return rational(slope)
        raise InputError("give relu, or leaky:SLOPE as in leaky:0.01")


def check_stated(network: Network, slope: mpq) -> None:
    """A model that states its own activations keeps them, so naming others is a mistake."""
    stated = {own for layer in network.hidden for own in layer.slopes or (mpq(0),)}
    if any(abs(own - slope) > abs(slope) * _FLOAT32_ROUNDING for own in stated):
        raise InputError(
            "it states its own activations, and they are not the one given; "
            "leave out --activation, or in Python activation="
        )
