"""The command line. Only the command that runs is imported, so that it starts quickly."""

import importlib
import io
import os
import sys
from typing import Annotated

import typer

import jp2sieve
from jp2sieve.cli.output import complain

#: Each command, and the module that has it.
_COMMANDS = {
    "demo": "demo",
    "info": "inspect",
    "check": "inspect",
    "convert": "convert",
    "train": "train",
    "classify": "classify",
    "evaluate": "evaluate",
    "scan": "scan",
    "tissue": "scan",
    "index": "search",
    "similar": "search",
    "duplicates": "duplicates",
    "survey": "survey",
    "annotate": "annotate",
    "contours": "annotate",
}


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"jp2sieve {jp2sieve.__version__} ({jp2sieve.kernel()})")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Show the version and the decoder in use.",
        ),
    ] = False,
) -> None:
    pass


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        help="Classify, search and map JPEG 2000 images without decoding them.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for name in _COMMANDS.keys() & arguments[:1] or _COMMANDS:
        app.command()(getattr(importlib.import_module(f"{__name__}.{_COMMANDS[name]}"), name))
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _app(sys.argv[1:])(prog_name="jp2sieve")
    except BrokenPipeError:  # as in `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (jp2sieve.Error, ValueError) as error:
        complain(error)
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
