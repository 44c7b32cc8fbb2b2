"""`make guards`: removes each safety guard in turn, in a copy of the source, and expects a test to fail."""
