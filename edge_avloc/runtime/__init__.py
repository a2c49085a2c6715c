"""What the estimator runs on: compiled kernels and pretrained models."""
