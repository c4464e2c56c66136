"""Outputs for people: the run summary, the status, the HTML report and exported files."""
