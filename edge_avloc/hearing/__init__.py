"""From samples to time differences between microphones, and whether they are speech."""
