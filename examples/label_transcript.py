"""Says who spoke each line of a transcript, however late the speech recogniser delivers it.

    recogniser | python examples/label_transcript.py [PUBLISH]

Each line is `START END TEXT`, with the times from `time.monotonic()` or `time.time()`.
"""

import sys

from edge_avloc import Client

with Client(*sys.argv[1:]) as head:  # it remembers the last 60 s while this program waits
    for line in sys.stdin:
        start_t, end_t, text = line.split(maxsplit=2)
        shares = head.who_spoke(float(start_t), float(end_t))
        who = f"Person {max(shares, key=shares.get)}" if shares else "Nobody"
        print(f"{who}: {text.strip()}", flush=True)
