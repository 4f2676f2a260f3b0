"""Whole jobs that run a pipeline: to a separation in memory, or to files and a report."""
