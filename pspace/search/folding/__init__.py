"""Large networks on small domains: the neurons that keep one sign are folded into the weights of the few others."""
