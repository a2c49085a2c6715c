"""From stereo frames to faces, and to points on them."""
