"""Builds the particle table from labelled pulses."""
