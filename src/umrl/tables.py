"""Results as text for a terminal."""

import textwrap
from typing import Any


def evaluation_table(evaluation: dict[str, Any]) -> str:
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


def check_table(found: dict[str, Any]) -> str:
    width = max(map(len, [*found["observations"], *found["actions"]]))

    def ranges(rows: dict[str, list[float]]) -> list[str]:
        return [f"  {x:<{width}} {low:>10.3g} to {high:.3g}" for x, (low, high) in rows.items()]

    period, (shortest, median, longest) = found["control_period"], found["lengths"]
    lines = [
        f"{len(found['observations'])} observations, and their range under random actions:",
        *ranges(found["observations"]),
        f"{len(found['actions'])} actions"
        + (", of which a step takes one:" if found["discrete"] else ":"),
        *([f"  {x}" for x in found["actions"]] if found["discrete"] else ranges(found["actions"])),
        f"Episodes have up to {found['horizon']} steps" + (f" of {period:g} s." if period else "."),
        f"{found['episodes']} random ones, tried for {found['steps_tried']} steps, lasted "
        f"{shortest} to {longest} (median {median}); {found['terminated']} terminated.",
        f"Seeding {'works' if found['seeded'] else 'fails'}. "
        f"It takes {found['steps_per_second']:,} steps a second.",
        "Training here, roughly:",
    ]
    for name, preset in found["presets"].items():
        cost = f"{_duration(preset['seconds'])}, {preset['megabytes'] / 1000:.1f} GB"
        cost = f"refused: {preset['refused']}" if "refused" in preset else cost
        lines.append(f"  {name:<9} {preset['method']:<11} {preset['steps']:>11,} steps   {cost}")
    problems = [
        textwrap.fill(f"Problem: {x}.", 100, subsequent_indent="  ") for x in found["problems"]
    ]
    return "\n".join([*lines, *(problems or ["No problems found."])])


def _duration(seconds: float) -> str:
    size, unit = next(x for x in ((3600, "h"), (60, "min"), (1, "s")) if seconds >= 2 * x[0])
    return f"{seconds / size:.0f} {unit}"
