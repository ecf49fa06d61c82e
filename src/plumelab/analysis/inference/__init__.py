"""From an observation to p(R, B, S, D, t | Q), its maximum and its forecast."""
