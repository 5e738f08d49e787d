"""The `demur` command. Exit status: 0 done, 1 done but a check is not met, 2 bad input."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from demur.errors import InputError
from demur.files import writing
from demur.secrets import redact
from demur.version import __version__

NAMES = "audit decide collect gather monitor compare rank promote verify init add-model upgrade ui"
COMMANDS = {name: import_module(f"demur.cli.{name.replace('-', '_')}") for name in NAMES.split()}
LAYOUT = argparse.RawDescriptionHelpFormatter


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="demur",
        description="Decide which of a classifier's answers go to a person, within a budget.",
        epilog="example:\n  demur audit predictions.csv --out audit\n\n"
        "exit status: 0 done; 1 done, but a budget, gate or check is not met; 2 bad input",
        formatter_class=LAYOUT,
    )
    parser.add_argument("--version", action="version", version=f"demur {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=str(module.__doc__).splitlines()[0],
            description=module.__doc__,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=LAYOUT,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Overrides may stand before or after --out, which argparse alone does not allow.
    arguments, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(arguments, "overrides") or any(word[:1] == "-" for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.overrides = [*getattr(arguments, "overrides", []), *rest]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        met = arguments.run(arguments)
        with writing("standard output"):
            sys.stdout.flush()
    except (InputError, OSError) as error:
        closed = isinstance(error, BrokenPipeError)
        if closed or getattr(error, "filename", None) == "standard output":
            # Python would try to write the rest once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not closed:
            print(redact(f"demur: {error}"), file=sys.stderr)
        return 141 if closed else 2
    except KeyboardInterrupt:
        return 130
    return 0 if met else 1
