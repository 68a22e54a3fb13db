import sys

import pytest
from hypothesis import HealthCheck, settings

import jp2sieve as js
from jp2sieve.cli import main

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=["auto", "scalar"])
def kernel(request, monkeypatch):
    """Run the test on the vector code and on the plain code."""
    monkeypatch.setenv("JP2SIEVE_KERNEL", request.param)
    return js.kernel()


@pytest.fixture
def by_ranges(monkeypatch):
    """Read even small files as large ones are read."""
    monkeypatch.setattr("jp2sieve.sources.content.WHOLE_FILE_BYTES", 0)


@pytest.fixture
def run(monkeypatch, capsys):
    """(exit status, standard output, lines of standard error)."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["jp2sieve", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return stop.value.code, out, err.splitlines()

    return command
