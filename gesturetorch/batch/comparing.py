"""The trials of ``compare``, spread over processes."""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import product

from gesturetorch.batch.faults import describe, stops_the_run
from gesturetorch.batch.tasks import Outcome, failure
from gesturetorch.batch.workers import Workers
from gesturetorch.data.output_kinds import FIGURE, make_text_kind
from gesturetorch.data.outputs import OutputGuard
from gesturetorch.evaluation.comparison import Case, Comparison

_SUMMARY_TABLE = make_text_kind("comparison table", "photos,method,RA 0,")
_CURVE_TABLE = make_text_kind("curve table", "photos,method,dots,RA,BA,IoU\n")
_TRIAL = make_text_kind("trial", '{"stamp": ', uses_receipt=False)


def claim_comparison_files(
    guard: OutputGuard, comparison: Comparison, cases: list[Case], methods: list[str]
) -> None:
    """Claim the output directory, the report files and each trial's file."""
    guard.claim_directory(comparison.out)
    guard.claim_file(comparison.out / "comparison.png", FIGURE)
    guard.claim_file(comparison.out / "table.csv", _SUMMARY_TABLE)
    guard.claim_file(comparison.out / "curves.csv", _CURVE_TABLE)
    for method, case in product(methods, cases):
        path = comparison.get_trial_path(method, case)
        guard.check_not_input(path)
        guard.check_replaceable(path, _TRIAL)


def run_trials(
    comparison: Comparison, cases: list[Case], methods: list[str], workers: int
) -> Generator[Outcome, None, None]:
    """An outcome for each method on each photo, running the trials that are not kept already."""
    missing = []
    for method in methods:
        for case in cases:
            if comparison.kept(method, case):
                yield Outcome(case.name, "kept")
            else:
                missing.append((method, case))
    with Workers(_Runner(comparison), workers) as pool:
        yield from pool.map("run", missing, ahead=4 * workers)


@dataclass(frozen=True)
class _Runner:
    comparison: Comparison

    def run(self, trial: tuple[str, Case]) -> Outcome:
        method, case = trial
        try:
            self.comparison.run(method, case)
        except (OSError, ValueError) as error:
            if stops_the_run(error):
                raise
            return failure(case.name, f"{method} on {case.name}: {describe(error)}")
        return Outcome(case.name, "done")
