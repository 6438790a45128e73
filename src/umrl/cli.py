"""The `umrl` command: a thin layer over the public functions."""

import json
import re
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import umrl
from umrl.errors import UmrlError
from umrl.flags import parse
from umrl.settings import EvaluationSettings, merge, validate

Output = tuple[dict[str, Any], str]  # for scripts, and for people


def run(env: str, out: str | None, **given: Any) -> Output:
    given = merge(given)
    test = given.pop("test", {})
    validate(EvaluationSettings, test)  # before the minutes of training
    out = out or str(Path("runs", re.sub(r"[^\w.]+", "-", Path(env).name)))
    trained, training_text = train(env, out, **given)
    evaluation, table = evaluate(out, env=env, **test)
    page, page_text = report(out)
    return trained | page | {"evaluation": evaluation}, f"{training_text}\n\n{table}\n\n{page_text}"


def train(env: str, out: str, **given: Any) -> Output:
    summary = umrl.train(env, out=out, **given).summary()
    return summary, (
        f"Trained {summary['method']} in {out}: {summary['discovery_steps']:,} steps of "
        f"discovery, {summary['meta_steps']:,} of meta-training."
    )


def adapt(
    path: str, env: str | None, out: str, zero_shot: bool, ends: str | None, **given: Any
) -> Output:
    if zero_shot and (ends or "episodes" in given):
        raise UmrlError("--zero-shot takes no episodes to count or end; drop --episodes and --ends")
    learner = umrl.load(path, env)
    if zero_shot:
        result = learner.zero_shot(out=out, **given)
    else:
        result = learner.adapt(out=out, ends=ends, progress=True, **given)
    return result.summary(), (
        f"After {len(result.returns)} episodes the policy returns {result.policy_return:.2f}. "
        f"Saved in {out}."
    )


def evaluate(path: str, **given: Any) -> Output:
    evaluation = umrl.evaluate(path, **given)
    del evaluation["pictures"]
    return evaluation, _table(evaluation)


def report(path: str) -> Output:
    page = umrl.write_report(path)
    return {"report": str(page)}, f"Report: {page}"


def _table(evaluation: dict[str, Any]) -> str:
    count, marks = evaluation["settings"]["count"], evaluation["marks"]
    shown = [marks.index(n) for n in (0, *evaluation["headline"])]
    lines = [
        f"Mean return on {count} test tasks ({evaluation['family']}), with 95% intervals",
        f"{'episodes':<20}" + "".join(f"{marks[i]:>19}" for i in shown),
    ]
    for method in evaluation["methods"]:
        cells = [f"{m:.1f} +- {high - m:.1f}" for m, _, high in (method["mean"][i] for i in shown)]
        lines.append(f"{method['name']:<20}" + "".join(f"{cell:>19}" for cell in cells))
    return "\n".join(lines)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"umrl: warning: {message}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    commands: dict[str, Any] = {f.__name__: f for f in (run, train, adapt, evaluate, report)}
    try:
        arguments = parse(argv)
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
    return 0
