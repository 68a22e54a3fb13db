"""The command line. Each command imports what it needs when it runs, so that it starts quickly."""

import io
import os
import sys
from typing import Annotated

import typer

import jp2sieve
from jp2sieve.cli import (
    annotate,
    classify,
    convert,
    demo,
    duplicates,
    inspect,
    scan,
    search,
    survey,
    train,
)
from jp2sieve.cli.output import complain

app = typer.Typer(
    help="Classify JPEG 2000 images without decoding them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    inspect.info,
    inspect.check,
    convert.convert,
    train.train,
    classify.classify,
    classify.evaluate,
    scan.scan,
    scan.tissue,
    search.index,
    search.similar,
    duplicates.duplicates,
    survey.survey,
    annotate.annotate,
    annotate.contours,
):
    app.command()(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"jp2sieve {jp2sieve.__version__} ({jp2sieve.kernel()})")
        raise typer.Exit


@app.callback()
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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="jp2sieve")
    except BrokenPipeError:  # as in `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (jp2sieve.Error, ValueError) as error:
        complain(error)
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
