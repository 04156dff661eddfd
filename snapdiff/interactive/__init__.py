"""Works inside the measured program, on its living objects."""
