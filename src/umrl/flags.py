"""The command line's arguments, derived from the settings."""

import argparse
from importlib.metadata import version
from typing import Any, Literal, NoReturn, get_args, get_origin

from umrl.errors import UmrlError
from umrl.settings import (
    AdaptSettings,
    EvaluationSettings,
    Group,
    Settings,
    fields,
    unknown_setting,
)

COMMANDS = {
    "run": "train, evaluate on the test tasks, and write a report",
    "train": "invent tasks and meta-learn on them, with no reward",
    "adapt": "learn a reward from a trained run",
    "evaluate": "adapt to test tasks, beside the controls",
    "report": "write DIR/report.html",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)
        self.flags: list[str] = []

    def error(self, message: str) -> NoReturn:
        raise UmrlError(f"{message}; see {self.prog} --help")

    def add_settings(self, model: type[Group], prefix: str = "") -> None:
        """Only the flags that are given appear in the result, as text for the model to check."""
        sections: dict[str, Any] = {}
        for name, field in fields(model):
            if name == "env":
                continue
            group, _, _ = name.rpartition(".")
            if group not in sections:
                owner = type(model.model_fields[group].default) if group else model
                sections[group] = self.add_argument_group(owner.__doc__)
            kind: dict[str, Any] = {"metavar": _placeholder(field.annotation)}
            if field.annotation is bool:
                kind = {"action": argparse.BooleanOptionalAction}
            elif get_origin(field.annotation) is tuple:
                kind = {"nargs": "+", "metavar": "NAME"}
            shown = not field.is_required() and field.default not in (None, (), False)
            self.flags.append("--" + (prefix + name).replace("_", "-"))
            sections[group].add_argument(
                self.flags[-1],
                dest=prefix + name,
                default=argparse.SUPPRESS,
                help=f"{field.description}" + f" ({field.default})" * shown,
                **kind,
            )


def _placeholder(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    if parts := get_args(annotation):  # optional or annotated
        return _placeholder(parts[0])
    return {int: "N", float: "X"}.get(annotation, "NAME")


def parse(argv: list[str] | None) -> dict[str, Any]:
    root = Parser(prog="umrl", description="Train in a simulator with no reward; adapt to any.")
    root.add_argument("--version", action="version", version=version("umrl"))
    subparsers = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {n: subparsers.add_parser(n, help=t, description=t) for n, t in COMMANDS.items()}
    for name, parser in commands.items():
        if name in ("run", "train"):
            _add_training(parser, name)
        else:
            parser.add_argument("path", metavar="DIR", help="a run folder")
        if name in ("adapt", "evaluate"):
            parser.add_argument("--env", help="the run's environment, if it is Python code")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    commands["run"].add_settings(EvaluationSettings, prefix="test.")
    adapt, evaluate = commands["adapt"], commands["evaluate"]
    adapt.add_argument("--reward", required=True, help="FILE.py:FUNCTION, or env for its own")
    adapt.add_argument("--ends", help="FILE.py:FUNCTION that says when a step ends the episode")
    adapt.add_argument("--out", required=True, metavar="DIR", help="a new folder for the policy")
    adapt.add_argument(
        "--zero-shot",
        action="store_true",
        help="take no episode: label steps stored in training with the function",
    )
    adapt.add_settings(AdaptSettings)
    evaluate.add_argument("--tasks", metavar="FAMILY", help="such as goal:15 or direction")
    evaluate.add_settings(EvaluationSettings)

    arguments, extra = root.parse_known_args(argv)
    if extra:
        raise unknown_setting(extra[0], commands[arguments.command].flags)
    return vars(arguments)


def _add_training(parser: Parser, command: str) -> None:
    parser.usage = f"umrl {command} ENV {'[--out DIR]' if command == 'run' else '--out DIR'} [...]"
    parser.epilog = "Defaults in brackets are those of the standard preset."
    parser.add_argument("env", metavar="ENV", help=Settings.model_fields["env"].description)
    parser.add_argument(
        "--out",
        metavar="DIR",
        required=command == "train",
        help="the run folder" + " (runs/ENV)" * (command == "run"),
    )
    parser.add_argument("--settings", metavar="FILE", help="a TOML file; flags override it")
    parser.add_argument("--tasks-from", metavar="DIR", help="reuse that run's discovered tasks")
    parser.add_settings(Settings)
