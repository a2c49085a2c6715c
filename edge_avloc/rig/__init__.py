"""What the head is made of: its settings, its cameras' calibration and its microphones' geometry."""
