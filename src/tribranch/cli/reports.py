"""How validations, grades and runs are shown in a terminal."""

from tribranch.authoring.validate import Validation, validate
from tribranch.base.text import some, tail
from tribranch.cli.app import run_async
from tribranch.cli.display import Meter, problem, say, table
from tribranch.episode.outcome import Outcome
from tribranch.project.environment import Environment
from tribranch.project.taskset import ScenarioCall
from tribranch.runs.records import EpisodeResult, Interval, Summary
from tribranch.runs.store import Run
from tribranch.verify.verdict import Verdict


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def estimate(value: float | None, interval: Interval | None) -> str:
    if value is None or interval is None:
        return "undefined"
    return f"{value:.3f} (95% interval {interval[0]:.3f} to {interval[1]:.3f})"


class RunMeter(Meter):
    def __init__(self, title: str) -> None:
        super().__init__(title)
        self._earned = 0.0
        self._graded = 0
        self._errored = 0
        self._cost: float | None = 0.0

    def finished(self, result: EpisodeResult) -> None:
        self._earned += result.reward or 0
        self._graded += result.reward is not None
        self._errored += result.reward is None
        cost = result.usage.cost_usd
        self._cost = None if cost is None or self._cost is None else self._cost + cost
        last = f"{result.error.boundary} error" if result.error else f"reward {result.reward:g}"
        mean = f"{self._earned / self._graded:.2f}" if self._graded else "-"
        self.advance(
            f"{result.task}: {last} | mean {mean}, errored {self._errored}, cost {dollars(self._cost)}"
        )


def show_validation(env: Environment, tasks: list[ScenarioCall]) -> list[Validation]:
    """Validate with progress, and print the table and each problem."""

    def finished(found: Validation) -> None:
        meter.advance(f"{found.task}: {'invalid' if found.problem else 'valid'}")

    with Meter("Validating", len(tasks)) as meter:
        validations = run_async(env.each(validate, tasks, finished=finished))
    table(
        ("task", "result", "fail-to-pass", "with a twin", "pass-to-pass", "graded by"),
        map(_validation_row, validations),
    )
    for validation in validations:
        for text in filter(None, (validation.problem, *dict.fromkeys(validation.notes))):
            problem(validation.task, text)
    sources = filter(None, (env.find(task.scenario).source for task in tasks))
    if drafts := [source for source in sources if source.draft]:
        say(f"\nPrompts that are still drafts: {len(drafts)}.")
    valid = [validation for validation in validations if not validation.problem]
    say(f"\n{len(valid)} of {len(tasks)} tasks are valid.")
    return validations


def _validation_row(validation: Validation) -> tuple[object, ...]:
    verdicts = validation.golden.verdicts if validation.golden else ()
    if not verdicts:
        return validation.task, "INVALID" if validation.problem else "valid", "-", "-", "-", "-"
    fail_to_pass = sum(len(verdict.fail_to_pass) for verdict in verdicts)
    twinned = sum(len(verdict.twinned) for verdict in verdicts)
    pass_to_pass = sum(len(verdict.pass_to_pass) for verdict in verdicts)
    return validation.task, "valid", fail_to_pass, twinned, pass_to_pass, ", ".join(map(_graded_by, verdicts))


def _graded_by(verdict: Verdict) -> str:
    return f"{verdict.runner} (weaker)" if verdict.weaker else verdict.runner


def show_outcome(outcome: Outcome) -> None:
    for verdict in outcome.verdicts:
        if not verdict.passed:
            say(tail(verdict.log) + "\n")
        say(f"{_graded_by(verdict)}: {verdict.reason}")
        if verdict.twinned:
            say(f"Twins{'' if verdict.twins_run else ', not run'}: {some(list(verdict.twinned))}")
        if verdict.discarded:
            say(f"Discarded, as protected: {some(list(verdict.discarded))}")
        for flag in verdict.flags:
            say(f"Flagged for review: {flag}")
    for kind in ("fail_to_pass", "pass_to_pass") if outcome.verdicts else ():
        say("{}: {passed} of {total}".format(kind.replace("_", "-"), **outcome.info[kind]))
    say(f"reward: {outcome.reward:g}")


def show_run(run: Run, summary: Summary) -> None:
    rows = (
        (
            name,
            "-" if t.mean_reward is None else f"{t.mean_reward:.2f}",
            t.passed,
            t.graded,
            t.errored,
            "weaker grading" if t.weaker else "",
        )
        for name, t in summary.by_task.items()
    )
    table(("task", "mean reward", "passed", "graded", "errored", ""), rows)
    for task, error in summary.failures.items():
        problem(f"{task}, {error.boundary} error", error.message)
    pending = f", {summary.pending} pending" if summary.pending else ""
    counts = f"{summary.graded} graded, {summary.errored} errored{pending}"
    say(f"\nmean reward: {estimate(summary.mean_reward, summary.mean_reward_interval)}; {counts}")
    for k, value in summary.pass_at_k.items():
        say(f"pass@{k}: {estimate(value, summary.pass_at_k_interval[k])}")
    if (usage := summary.usage).prompt_tokens:
        say(
            f"cost: {dollars(usage.cost_usd)}; tokens: {usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
        )
    say(f"results: {run.path}")
