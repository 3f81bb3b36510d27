"""Runs the manual's commands."""

from tests.projects import python, spanjury


def run(words):
    """Its exit status, and what it printed."""
    if words[0] == "spanjury":
        result = spanjury(*words[1:])
        return result.exit_code, result.printed
    result = python(*(words[1:] if words[0] == "python" else ["-m", *words]))
    return result.returncode, result.stdout + result.stderr


def say(words):
    """What it printed, on one line. It must succeed."""
    status, said = run(words)
    assert status == 0, said
    return " ".join(said.split())
