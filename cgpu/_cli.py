"""The ``cgpu`` command."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Sequence

from cgpu import _doctor
from cgpu._audit import audit

_OK, _FAILED, _BAD_INPUT = 0, 1, 2  # argparse also exits with 2


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would flush again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except ChildProcessError as error:
        return _complain(arguments, error, _FAILED)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return _complain(arguments, cause, _BAD_INPUT)
    except (ValueError, RuntimeError) as error:
        return _complain(arguments, error, _BAD_INPUT)
    return status


def _run_doctor(arguments: argparse.Namespace) -> int:
    reports = _doctor.measure(arguments.runs, arguments.device, arguments.lean, arguments.libraries)
    summary = _doctor.summarise(reports)
    print(json.dumps(summary, indent=2) if arguments.json else _doctor.describe(summary))
    return _complain(arguments, summary["error"], _FAILED) if summary["error"] else _OK


def _run_audit(arguments: argparse.Namespace) -> int:
    result = audit(*arguments.paths, arch=arguments.arch)
    print(json.dumps(result.to_dict(), indent=2) if arguments.json else result)
    return _OK if result.ok else _FAILED


def _complain(arguments: argparse.Namespace, cause: object, status: int) -> int:
    print(f"cgpu {arguments.command}: error: {cause}", file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    # An abbreviation that works today would break when an option is added.
    parser = argparse.ArgumentParser(
        prog="cgpu", description="Explain CUDA's start-up.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True)

    doctor = commands.add_parser(
        "doctor",
        allow_abbrev=False,
        help="measure start-up and say what slows it",
        description="Start CUDA in fresh processes; print each phase's best and median time, "
        "and the findings.",
        epilog="Exit status: 0 with a report, even of no GPU; 1 if a named device or library "
        "did not start; 2 for bad input.",
    )
    doctor.set_defaults(run=_run_doctor)
    doctor.add_argument(
        "--runs", type=_run_count, default=10, metavar="N", help="processes to run (default: 10)"
    )
    doctor.add_argument("--device", type=_device, metavar="D", help="cuda, cuda:N or N")
    doctor.add_argument("--lean", action="store_true", help="start as init(lean=True) does")
    doctor.add_argument(
        "--libraries",
        nargs="+",
        action="extend",
        default=[],
        type=str.lower,
        choices=("cublas", "cusparse"),
        help="vendor libraries to load and time as well",
    )

    auditor = commands.add_parser(
        "audit",
        allow_abbrev=False,
        help="find libraries that lack machine code for a card",
        description="Read the device code in files, folders and Python packages.",
        epilog="Exit status: 0 if all have machine code; 1 if any needs JIT or cannot run; "
        "2 for bad input.",
    )
    auditor.set_defaults(run=_run_audit)
    auditor.add_argument("paths", nargs="+", metavar="PATH", help="file, folder or package name")
    auditor.add_argument("--arch", help="the card, such as sm_86 (default: this machine's)")

    for command in doctor, auditor:
        command.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def _run_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, not {text!r}")
    return int(text)


def _device(text: str) -> str | int:
    return int(text) if text.isdecimal() else text
