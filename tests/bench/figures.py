#!/usr/bin/env python3
"""Runs the timers on a folder of exported models, and writes their figures and the chart into docs/performance.md."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
CALL = re.compile(r"^(\w+ \w+) +([\d.e-]+) +([\d.e-]+) +([\d.e-]+) +([\d.]+)$", re.M)
BUILD = re.compile(r"^(\w+) +([\d.]+|fails) +[\d.]+((?: +[\d.]+ \( *\d+\))+)$", re.M)
COLOURS = {"Tenon": "#1f6feb", "ONNX Runtime": "#8b949e", "OpenVINO": "#c9b27c"}


def run_timer(script, *arguments):
    output = subprocess.run([sys.executable, script, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    print(output, flush=True)
    return output


def table(*rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" + "|--:" * (len(rows[0]) - 1) + "|", *lines[1:]])


def call_table(two, one):
    head = ["ms a call", *COLOURS, "Lead", "Tenon, 1 thread", "Lead, 1 thread"]
    rows = [[*both, single[1], single[4]] for both, single in zip(CALL.findall(two), CALL.findall(one), strict=True)]
    means = [re.search(r"mean ([\d.]+)", output)[1] for output in (two, one)]
    return table(head, *rows, ["geometric mean", "", "", "", f"**{means[0]}**", "", f"**{means[1]}**"])


def build_table(output):
    steps = re.findall(r"([\w-]+) (\d+)x", output.splitlines()[-1])
    rows = [
        [name, tvm if tvm == "fails" else f"{float(tvm) * 1e3:.0f}"]
        + [f"{float(seconds) * 1e3:.0f}" for seconds in re.findall(r"([\d.]+) \(", cells)]
        for name, tvm, cells in BUILD.findall(output)
    ]
    means = ["times faster than TVM", "", *(f"**{ratio}**" for _, ratio in steps)]
    return table(["ms a build", "TVM", *(step for step, _ in steps)], *rows, means)


def chart(output):
    """A bar for each runtime's time, as a share of the slowest one's on that workload."""
    rows, parts = CALL.findall(output), []
    for column, (name, colour) in enumerate(COLOURS.items()):
        parts.append(f'<rect x="{140 + 130 * column}" y="10" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{157 + 130 * column}" y="21">{name}</text>')
    for index, (name, *times, _) in enumerate(rows):
        top = 38 + 52 * index
        parts.append(f'<text x="130" y="{top + 25}" text-anchor="end">{name}</text>')
        for bar, (time, colour) in enumerate(zip(times, COLOURS.values(), strict=True)):
            width, y = 420 * float(time) / max(map(float, times)), top + 14 * bar
            parts.append(f'<rect x="140" y="{y}" width="{width:.0f}" height="12" fill="{colour}"/>')
            parts.append(f'<text x="{145 + width:.0f}" y="{y + 11}">{time} ms</text>')
    size = f'width="660" height="{40 + 52 * len(rows)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def replace_table(text, heading, new):
    return re.sub(rf"^\| {heading} \|.*\n(\|.*\n)*", lambda _: new + "\n", text, count=1, flags=re.M)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder with time_calls.py and time_builds.py")
    parser.add_argument("models", type=Path, help="a folder that export_models.py has filled")
    parser.add_argument("--tenon", default="build/tenon")
    options = parser.parse_args()
    common = [*sorted(options.models.glob("*.py")), "--tenon", options.tenon]
    two, one = (run_timer(options.tools / "time_calls.py", *common, "--threads", threads) for threads in "21")
    builds = run_timer(options.tools / "time_builds.py", *common)
    interfaces = run_timer(Path(__file__).with_name("interfaces.py"), "--tenon", options.tenon)

    page = DOCS / "performance.md"
    text = replace_table(page.read_text(), "ms a call", call_table(two, one))
    text = replace_table(text, "ms a build", build_table(builds))
    page.write_text(replace_table(text, "ms", interfaces.strip()))
    (DOCS / "calls.svg").write_text(chart(two))


if __name__ == "__main__":
    main()
