"""A look inside the last step, for the viewer and the diagnostics."""
