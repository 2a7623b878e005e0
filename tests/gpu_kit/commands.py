"""The commands that both run.py and trial.py give, in a trial's folder."""

SCRIPT, WEIGHTS = "model.py", "model.safetensors"


def build_command(library: str, *options: str) -> list[str]:
    return ["tenon", "build", SCRIPT, "--params", WEIGHTS, "--weights", "external", *options, "-o", library]
