"""Figures and the HTML page, from a run folder alone."""
