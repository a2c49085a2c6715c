"""What the pipeline sees and hears, drawn: one figure, for a web page or a video file."""
