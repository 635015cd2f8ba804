"""crfseg-lite: a compact two-stage detector in the design of CRFSEG."""
