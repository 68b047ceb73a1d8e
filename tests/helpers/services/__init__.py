"""Temporary servers on loopback, for the tests, the benchmark and scripts/sandbox."""
