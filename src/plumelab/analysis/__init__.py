"""What a surrogate says of the initial conditions: sensitivity, inference, memory, forecasts."""
