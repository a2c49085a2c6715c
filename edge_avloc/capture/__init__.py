"""Devices and recordings, both cut into the same 120 ms windows."""
