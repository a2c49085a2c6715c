"""The robot itself: where its head points, and when it speaks."""
