"""Measurements and model fitting. Run each as `python -m bench.NAME`."""
