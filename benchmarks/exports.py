"""Compare readings of simulated exports with the truth: python benchmarks/exports.py [N]"""

import argparse
import os
import sys
from collections import Counter
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.export_property import Outcome, check_export


def print_summary(outcomes: list[Outcome]) -> None:
    """Print the violations by kind, the share of refusals and the share of inexact counts."""
    kinds = Counter(each.violation.partition(":")[0] for each in outcomes if each.violation)
    print(f"{len(outcomes):,} exports")
    for kind in ("wrong count", "needless refusal", "unnamed cause", "too few counts"):
        print(f"{kind}: {kinds[kind]:,}")
    print(f"a real stay refused as lost: {sum(each.needs_setting for each in outcomes):,}")
    for label, subset in (
        ("all", outcomes),
        ("clean", [each for each in outcomes if each.is_clean]),
        ("incomplete or ambiguous", [each for each in outcomes if not each.is_clean]),
    ):
        refused = sum(each.refusal is not None for each in subset)
        checked = sum(each.checked_count for each in subset)
        inexact = sum(each.inexact_count for each in subset)
        print(
            f"{label}: {len(subset):,} exports, {refused / max(len(subset), 1):.1%} refused; "
            f"{checked:,} counts, {inexact / max(checked, 1):.3%} inexact"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    results, seeds = [], range(arguments.first_seed, arguments.first_seed + arguments.count)
    # The workers inherit this. One thread in each is fastest for such small tables.
    os.environ |= {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # An interrupted run still reports what it has checked.
    with suppress(KeyboardInterrupt), get_context("spawn").Pool() as pool:
        for outcome in pool.imap(check_export, seeds, chunksize=10):
            results.append(outcome)
            if outcome.violation:
                print(
                    f"seed {outcome.seed}: {outcome.violation}\n    {outcome.description}",
                    flush=True,
                )
    print_summary(results)
    sys.exit(any(each.violation for each in results))
