"""Settings as users give them: read from TOML, merged in layers, and checked."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from umrl.errors import UmrlError
from umrl.settings import Group


def validate[Model: Group](model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        problem = failure.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    names = [known for known, _ in fields(model)]
    if problem["type"] == "extra_forbidden":
        raise unknown_setting(name, names)
    # After a setting of several types, pydantic names the type that it tried.
    name = next((known for known in names if name.startswith(f"{known}.")), name)
    raise UmrlError(f"setting {name} is {problem['input']!r}: {problem['msg'].lower()}")


def unknown_setting(name: str, known: list[str]) -> UmrlError:
    closest = difflib.get_close_matches(name, known, n=1)
    fix = f"did you mean {closest[0]}?" if closest else "--help lists the settings"
    return UmrlError(f"unknown setting {name}; {fix}")


def fields(model: type[Group], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Each setting under its dotted name."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, Group):
            yield from fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        own = f"{prefix}{name}".endswith("sim.kwargs")  # its keys are the user's, not settings
        if isinstance(value, Mapping) and not own:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, setting by setting. Keys may be dotted, and may use hyphens as flags do."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in flatten(layer).items():
            *groups, name = dotted.replace("-", "_").split(".")
            place = merged
            for group in groups:
                place = place.setdefault(group, {})
                if not isinstance(place, dict):
                    raise UmrlError(f"{group} is both a value and a group of settings; drop one")
            place[name] = value
    return merged


def gather(env: str, file: str | Path | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords override the file, unless they are None."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    return merge(read_toml(file) if file else {}, keywords, {"env": env})


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UmrlError(f"cannot read settings from {path} ({error}); give UTF-8 TOML") from error
