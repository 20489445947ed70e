import shlex

import sqnet
from sqnet.cli import app


def generated(row, folder):
    """Run a row's command through the real command line parser."""
    words = [str(folder) if word == "DIR" else word for word in shlex.split(row["command"])]
    app(words[1:], standalone_mode=False)
    return sqnet.Design.load(folder)
