"""Prints who said what, even when two people talk at once. Run it on the service's computer.

pip install torch transformers
python examples/who_said_what.py [PUBLISH]
"""

import sys

from transformers import pipeline

from edge_avloc import Client, Utterance

recognise = pipeline("automatic-speech-recognition", "openai/whisper-base")

with Client(*sys.argv[1:]) as head:
    for event in head.events(voices=True):  # they wait, in order, while Whisper is busy
        if isinstance(event, Utterance):
            loud = event.samples / (abs(event.samples).max() + 1e-6)  # a distant voice is quiet
            aside = " (aside)" if event.facing is False else ""
            print(f"Person {event.id}{aside}: {recognise(loud)['text'].strip()}", flush=True)
