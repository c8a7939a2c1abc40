"""The networks and the tuned training path. Needs the `train` extra."""
