"""What a run found, as figures and as an HTML page."""
