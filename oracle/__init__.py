"""Whether a compiler is wrong: generated programs, campaigns, conformance and outside engines."""
