"""The Boussinesq pseudo-spectral solver and its run files."""
