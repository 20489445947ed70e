"""Shell commands that repeat what the API was asked to do."""

import shlex
from collections.abc import Mapping
from typing import Any


def command_line(model: str, options: Mapping[str, Any], output: str = "DIR") -> str:
    """The shell command that passes ``options`` to `generate`."""
    words = ["sqnet", "generate", model, "-o", output]
    for name, value in options.items():
        option = "--output" if name == "kind" else f"--{name.replace('_', '-')}"
        words += [option] if value is True else [option, str(value)]
    return shlex.join(words)
