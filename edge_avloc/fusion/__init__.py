"""From what was seen and heard to people: clustering, tracking, and who speaks."""
