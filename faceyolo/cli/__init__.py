"""The `faceyolo` command. Each subcommand is a module here with `add_arguments(parser)` and `run(args)`.

A module imports heavy libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from faceyolo.cli.parser import Parser
from faceyolo.errors import InputError

COMMANDS = {
    "detect": "find faces in photos, videos and streams (detect_face.py)",
    "train": "train a detector (train.py)",
    "test": "write predictions for WIDER FACE validation (test_widerface.py)",
    "evaluate": "score those predictions (widerface_evaluate/evaluation.py)",
    "export": "write an ONNX file, optionally int8 (export.py)",
    "landmarks": "score landmarks point by point",
    "check": "report on a data set before training",
    "convert": "write labels in another format",
    "anchors": "fit anchors to a data set by k-means",
    "pretrain": "train a backbone as a classifier",
    "assign": "draw the priors that assigners choose in one image",
    "download": "get WIDER FACE",
}


def run_command(name: str, argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    """Run one subcommand and return its exit status. Faults in the input become one line on stderr."""
    command = import_module(f"faceyolo.cli.{name}")
    parser = Parser(prog=prog, description=command.__doc__)
    command.add_arguments(parser)
    args = parser.parse_args(argv)
    try:
        return command.run(args) or 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="faceyolo", description="Train, evaluate and run face detectors.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(words[:1] or ["--help"]).command
    return run_command(name, words[1:], prog=f"faceyolo {name}")
