"""The product's accuracy beside the baseline's: python -m bench.accuracy [EXAM...] [--each]

The baseline's messages are kept for next time. Point EDGE_AVLOC_MODELS at an empty folder for the stand-ins' figures.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from bench.exams import EXAMS
from bench.material import BASELINE, SCRATCH, exam_module, print_table
from bench.scoring import pooled, replay, tally

CHI2_95 = 7.815  # three degrees of freedom
exam, score = exam_module("exam"), exam_module("score")


def baseline(folder):
    kept = SCRATCH / "baseline" / f"{folder.parent.name}-{folder.name}.json"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(exam.run(BASELINE, folder)[0]))
    return json.loads(kept.read_text())


def inside_ellipsoid(folder, messages):
    """For each position given, whether the truth is within the 95% ellipsoid of its covariance."""
    truth = score.read(folder / "truth.jsonl")
    for message in messages:
        people = truth[min(round(25 * message["t"]), len(truth) - 1)]["people"]
        for i, estimate in score.match(people, message["people"]).items():
            if estimate["position_m"] and people[i]["position_m"]:
                error = np.subtract(people[i]["position_m"], estimate["position_m"])
                yield error @ np.linalg.solve(estimate["covariance_m2"], error) < CHI2_95


def sit(folder):
    messages = replay(folder)
    warnings = {warning for message in messages for warning in message["health"]["warnings"]}
    return tally(folder, messages), tally(folder, baseline(folder)), list(inside_ellipsoid(folder, messages)), warnings


def report(name, folders, results, each):
    ours, theirs, inside, warnings = zip(*results)
    figures = {"edge_avloc": pooled(ours), "baseline": pooled(theirs)}
    by_recording = {f"{folder.parent.name}/{folder.name}": one.figures() for folder, one in zip(folders, ours)}
    keys = [key for key, value in figures["edge_avloc"].items() if value is not None]
    rows = [[row, *(values[key] for key in keys)] for row, values in (figures | (by_recording if each else {})).items()]
    print_table([name, *keys], rows)
    for key in {"track_error_%", "speaker_error_%"} & {*keys}:
        worst = max(by_recording, key=lambda recording: by_recording[recording][key] or 0)
        print(f"Worst {key}: {by_recording[worst][key]:.1f}, in {worst}.")
    if any(inside):
        print(f"Inside the 95% ellipsoid: {np.concatenate(inside).mean():.1%}.")
    print(*(f"{folder.name} warns: {text}\n" for folder, texts in zip(folders, warnings) for text in texts), sep="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exams", nargs="*", metavar="EXAM", help=f"of {', '.join(EXAMS)}; default: all")
    parser.add_argument("--each", action="store_true", help="also print each recording's figures")
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for name in args.exams or EXAMS:
            folders = EXAMS[name]()
            report(name, folders, list(pool.map(sit, folders)), args.each)


if __name__ == "__main__":
    main()
