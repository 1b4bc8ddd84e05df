"""What is counted: a network, a domain, and the problem that the two make."""
