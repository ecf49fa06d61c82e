"""The Rayleigh-Taylor problem in viscous units: cases, interfaces, quantities, theory."""
