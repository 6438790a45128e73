"""The command line's arguments, derived from the settings."""

import argparse
import ast
import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Literal, NoReturn, get_args, get_origin

from umrl.compare_settings import CompareSettings
from umrl.errors import UmrlError
from umrl.given import fields, unknown_setting
from umrl.settings import AdaptSettings, EvaluationSettings, Group, Settings, VideoSettings

COMMANDS = {
    "run": "train, evaluate on the test tasks, and write a report",
    "check": "show what umrl sees in an environment, and what would go wrong",
    "train": "invent tasks and meta-learn on them, with no reward",
    "adapt": "learn a reward from a trained run",
    "evaluate": "adapt to test tasks, beside the controls",
    "compare": "train and test several methods on several seeds, and write a report",
    "report": "write DIR/report.html",
    "video": "film a run's skills, or an adapted policy",
    "export": "write an adapted policy as ONNX",
}
FOLDERS = {
    "report": "the folder of a run or a comparison",
    "video": "a run folder, or the --out of adapt",
    "export": "the --out folder of adapt",
}


class Keywords(argparse.Action):
    """A value is a Python or JSON literal if it can be, and otherwise text."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        given = vars(namespace).setdefault(self.dest, {})
        for name, equals, text in (pair.partition("=") for pair in values):
            if not equals:
                parser.error(f"{option} takes NAME=VALUE, not {name!r}")
            given[name] = text
            for read in (ast.literal_eval, json.loads):
                with suppress(ValueError, SyntaxError, TypeError):
                    given[name] = json.loads(json.dumps(read(text)))  # as the run will keep it


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)
        self.flags: list[str] = []

    def error(self, message: str) -> NoReturn:
        raise UmrlError(f"{message}; see {self.prog} --help")

    def add_settings(self, model: type[Group], prefix: str = "", skip: Any = ()) -> None:
        """Only the flags that are given appear in the result, as text for the model to check."""
        sections: dict[str, Any] = {}
        for name, field in fields(model):
            if name in ("env", *skip):
                continue
            group, _, _ = name.rpartition(".")
            if group not in sections:
                owner = type(model.model_fields[group].default) if group else model
                sections[group] = self.add_argument_group(owner.__doc__)
            kind: dict[str, Any] = {"metavar": _placeholder(field.annotation)}
            if field.annotation is bool:
                kind = {"action": argparse.BooleanOptionalAction}
            elif get_origin(field.annotation) is dict:
                kind = {"nargs": "+", "metavar": "NAME=VALUE", "action": Keywords}
            elif get_origin(field.annotation) is tuple:
                kind = {"nargs": "+", "metavar": "NAME"}
            shown = not field.is_required() and field.default not in (None, (), {}, False)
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
        if name in ("run", "check", "train", "compare"):
            _add_training(parser, name)
        else:
            parser.add_argument("path", metavar="DIR", help=FOLDERS.get(name, "a run folder"))
        if name in ("adapt", "evaluate", "video", "export"):
            own = "the files of the run's own tasks, discovery or meta-learner"
            parser.add_argument("--code", nargs="+", default=(), metavar="FILE.py", help=own)
        if name in ("adapt", "evaluate", "video"):
            parser.add_argument("--env", help="the run's environment, if it is Python code")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    commands["run"].add_settings(EvaluationSettings, prefix="test.")
    adapt, evaluate = commands["adapt"], commands["evaluate"]
    source = adapt.add_mutually_exclusive_group(required=True)
    source.add_argument("--reward", help="FILE.py:FUNCTION, or env for its own")
    source.add_argument("--recorded", metavar="FILE.npz", help="episodes with their rewards")
    adapt.add_argument("--ends", help="FILE.py:FUNCTION that says when a step ends the episode")
    adapt.add_argument("--out", required=True, metavar="DIR", help="a new folder for the policy")
    adapt.add_argument(
        "--zero-shot",
        action="store_true",
        help="take no episode: label steps stored in training with the function",
    )
    adapt.add_settings(AdaptSettings)
    evaluate.add_argument(
        "--tasks", metavar="FAMILY", help="such as goal:15, FILE.py:NAME, env or discovered"
    )
    evaluate.add_settings(EvaluationSettings)
    commands["video"].add_argument("--out", required=True, metavar="FILE.mp4")
    commands["video"].add_settings(VideoSettings)
    commands["export"].add_argument("--out", required=True, metavar="FILE.onnx")

    arguments, extra = root.parse_known_args(argv)
    if extra:
        raise unknown_setting(extra[0], commands[arguments.command].flags)
    return vars(arguments)


def _add_training(parser: Parser, command: str) -> None:
    out = {"run": " [--out DIR]", "train": " --out DIR", "compare": " --out DIR"}.get(command, "")
    parser.usage = f"umrl {command} ENV{out} [...]"
    parser.epilog = "Defaults in brackets are those of the standard preset."
    parser.add_argument("env", metavar="ENV", help=Settings.model_fields["env"].description)
    parser.add_argument("--settings", metavar="FILE", help="a TOML file; flags override it")
    if command == "compare":
        parser.add_argument("--out", metavar="DIR", required=True, help="the comparison's folder")
        parser.add_settings(CompareSettings, skip=["variants"])
        parser.add_settings(Settings, skip=["discover", "tasks", "meta", "discovery_seed"])
        return
    if out:
        folder = "the run folder" + " (runs/ENV)" * (command == "run")
        parser.add_argument("--out", metavar="DIR", required=command == "train", help=folder)
        parser.add_argument("--tasks-from", metavar="DIR", help="reuse that run's discovered tasks")
        parser.add_argument("--tensorboard", action="store_true", help="log to DIR/tensorboard")
    parser.add_settings(Settings)
