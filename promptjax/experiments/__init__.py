"""Sweeps over grids of settings, and their reports."""
