"""The exam: the product, with and without its models, beside the baseline, each as a process held to one core."""

import tempfile

import numpy as np

from bench.material import BASELINE, PRODUCT, exam_module, print_table
from bench.scoring import held_out_seeds, pooled, scenes_in, tally

CHI2_95 = 7.815  # three degrees of freedom
exam, score = exam_module("exam"), exam_module("score")


def figures(runs):
    """`runs` maps each recording to its messages and the CPU seconds of its process."""
    compute_ms = [message["compute_ms"] for messages, _ in runs.values() for message in messages]
    return pooled(tally(folder, messages) for folder, (messages, _) in runs.items()) | {
        "compute_mean_ms": np.mean(compute_ms),
        "compute_p99_ms": np.percentile(compute_ms, 99),
        "process_cpu_s": np.mean([cpu_s for _, cpu_s in runs.values()]),
    }


def matched(runs):
    """Each true person with their estimate, in every message."""
    for folder, (messages, _) in runs.items():
        truth = score.read(folder / "truth.jsonl")
        for message in messages[:-1]:
            people = truth[round(25 * message["t"])]["people"]
            yield from ((people[i], estimate) for i, estimate in score.match(people, message["people"]).items())


def print_honesty(pairs):
    inside = {}
    for person, estimate in pairs:
        if estimate["position_m"]:
            error = np.subtract(person["position_m"], estimate["position_m"])
            is_inside = error @ np.linalg.solve(estimate["covariance_m2"], error) < CHI2_95
            for state in ("all", estimate["state"]):
                inside.setdefault(state, []).append(is_inside)
    print_table(
        ["state", "positions", "in the 95% ellipsoid, %"], [[k, len(v), 100 * np.mean(v)] for k, v in inside.items()]
    )
    said, spoke = np.array([(estimate["speaking_probability"], person["speaking"]) for person, estimate in pairs]).T
    fifths = np.minimum(said * 5, 4).astype(int)
    rows = [[said[fifths == k].mean(), spoke[fifths == k].mean(), np.count_nonzero(fifths == k)] for k in range(5)]
    print_table(["mean speaking_probability", "share that spoke", "person-windows"], rows)


def main():
    seeds = held_out_seeds(__doc__)
    groups = {
        "scenes": scenes_in(seeds),
        "real pairs": sorted(seeds[0].glob("aira-*")),
        "real triangles": sorted(seeds[0].glob("triangle-*")),
    }
    with tempfile.TemporaryDirectory() as empty:
        systems = {"product": PRODUCT, "baseline": BASELINE, "no models": f"env EDGE_AVLOC_MODELS={empty} {PRODUCT}"}
        for group, folders in groups.items():
            runs = {name: {} for name in systems}
            for folder in folders:
                for name, command in systems.items():
                    runs[name][folder] = exam.run(command, folder)
            ours, theirs, bare = (figures(each) for each in runs.values())
            ratios = {key: ours[key] / theirs[key] if theirs[key] else None for key in ours}
            rows = [[key, ours[key], theirs[key], ratios[key], bare[key]] for key in ours if ours[key] is not None]
            print_table([group, "product", "baseline", "ratio", "no models"], rows)
            each = {folder: figures({folder: run}) for folder, run in runs["product"].items()}
            worst = sorted(each, key=lambda folder: -(each[folder]["speaker_error_%"] or 0))[:3]
            print_table(
                ["worst", "speaker_error_%"], [[f"{f.parent.name}/{f.name}", each[f]["speaker_error_%"]] for f in worst]
            )
            if group == "scenes":
                print_honesty(list(matched(runs["product"])))


if __name__ == "__main__":
    main()
