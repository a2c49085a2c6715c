"""Each person's own voice, taken out of the microphones' sound. `docs/voices.md` explains the method."""
