"""The `umrl` command: a thin layer over the public functions."""

import json
import os
import re
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import umrl
from umrl.cache import cache_variables
from umrl.comparison_tables import comparison_text
from umrl.errors import UmrlError
from umrl.flags import parse
from umrl.given import merge, validate
from umrl.settings import EvaluationSettings
from umrl.tables import check_table, evaluation_table

type Output = tuple[dict[str, Any], str]  # for scripts, and for people


def run(env: str, out: str | None, **given: Any) -> Output:
    given = merge(given)
    test = given.pop("test", {})
    validate(EvaluationSettings, test)  # before the minutes of training
    out = out or str(Path("runs", re.sub(r"[^\w.]+", "-", Path(env).name)))
    learner = umrl.train(env, out=out, **given)
    trained, training_text = _trained(learner, out)
    evaluation, table = evaluate(out, env=learner.env, code=learner.run.code, **test)
    page, page_text = report(out)
    return trained | page | {"evaluation": evaluation}, f"{training_text}\n\n{table}\n\n{page_text}"


def train(env: str, out: str, **given: Any) -> Output:
    return _trained(umrl.train(env, out=out, **given), out)


def _trained(learner: umrl.TrainedLearner, out: str) -> Output:
    summary = learner.summary()
    return summary, (
        f"Trained {summary['method']} in {out}: {summary['discovery_steps']:,} steps of "
        f"discovery, {summary['meta_steps']:,} of meta-training."
    )


def adapt(
    path: str,
    env: str | None,
    code: list[str],
    reward: str,
    recorded: str | None,
    zero_shot: bool,
    ends: str | None,
    **given: Any,
) -> Output:
    if zero_shot and recorded:
        raise UmrlError("--zero-shot needs a function; give --reward in place of --recorded")
    if (zero_shot or recorded) and (ends or "episodes" in given):
        mode = "--zero-shot" if zero_shot else "--recorded"
        raise UmrlError(f"{mode} takes no episodes to count or end; drop --episodes and --ends")
    learner = umrl.load(path, env, code)
    if recorded:
        result = learner.study(recorded, **given)
    elif zero_shot:
        result = learner.zero_shot(reward, **given)
    else:
        result = learner.adapt(reward, ends=ends, progress=True, **given)
    outcome = "is untested" if recorded else f"returns {result.policy_return:.2f}"
    text = f"After {len(result.returns)} episodes the policy {outcome}. Saved in {given['out']}."
    return result.summary(), text


def evaluate(path: str, **given: Any) -> Output:
    evaluation = umrl.evaluate(path, **given)
    del evaluation["pictures"]
    return evaluation, evaluation_table(evaluation)


def compare(env: str, **given: Any) -> Output:
    summary = umrl.compare(env, **given)
    return summary, f"{comparison_text(summary)}\n\nReport: {summary['report']}"


def report(path: str) -> Output:
    page = umrl.write_report(path)
    return {"report": str(page)}, f"Report: {page}"


def check(env: str, **given: Any) -> Output:
    found = umrl.check(env, **given)
    return found, check_table(found)


def video(path: str, out: str, **given: Any) -> Output:
    return {"video": str(umrl.video(path, out, **given))}, f"Video: {out}"


def export(path: str, out: str, code: list[str]) -> Output:
    found = umrl.export(path, out, code)
    return (
        found,
        f"Wrote {out}. Its actions are within {found['largest_error']:.1g} of the policy's.",
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    from rich.text import Text

    # Gymnasium colours its warnings, even for a log file.
    print(f"umrl: warning: {Text.from_ansi(str(message)).plain}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    commands: dict[str, Any] = {
        f.__name__: f for f in (run, check, train, adapt, evaluate, compare, report, video, export)
    }
    try:
        arguments = parse(argv)
        os.environ.update(cache_variables())
        command, as_json = commands[arguments.pop("command")], arguments.pop("json")
        # What a user's environment or reward prints must not mix with the result.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.showwarning = _show_warning
            result, text = command(**arguments)
    except UmrlError as error:
        print(f"umrl: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("umrl: interrupted; repeat the command to resume", file=sys.stderr)
        return 130
    print(json.dumps(result) if as_json else text)
    return int(command is compare and bool(result["tables"]["failures"]))
