"""The pipeline's one input, and the one place where it is cut from timestamped pushes."""
