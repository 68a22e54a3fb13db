"""`duplicates`."""

import numpy as np

from jp2sieve.cli.options import AsJson, Jobs, Paths, Report, Table, images_under
from jp2sieve.cli.output import Failures, check_target, progress, table, with_sources
from jp2sieve.errors import Error


def duplicates(
    paths: Paths,
    output: Table = None,
    as_json: AsJson = False,
    report: Report = None,
    jobs: Jobs = -1,
) -> None:
    """Group the copies and rescans of each picture. Images without any get no row."""
    from jp2sieve.retrieval.by_descriptor import described
    from jp2sieve.retrieval.descriptor import from_bytes
    from jp2sieve.retrieval.duplicates import Grouper, once_each

    check_target(output)
    check_target(report, output)
    names, rows, errors = [], bytearray(), []
    results = with_sources(once_each(images_under(paths)), lambda each: described(each, jobs))
    for source, result in progress(results, "described", output):
        if isinstance(result, Error):
            errors.append(result)
        else:
            names.append(source)
            rows += result
    grouper, failures = Grouper(names, jobs), Failures()
    groups = grouper.groups(from_bytes(rows), np.arange(len(names)))
    with table(output, ["source", "group", "agreement", "error"], as_json) as write:
        for number, group in enumerate(groups, 1):
            for index, agreement in group:
                write(names[index], number, round(agreement, 3), None)
        for error in [*errors, *grouper.errors.values()]:
            write(error.source, None, None, error.cause)
            failures.note(error)
    if report:
        from jp2sieve.report.sheet import Sheet

        sheet = Sheet(f"{len(groups):,} groups of duplicates among {len(names):,} images")
        for number, group in enumerate(groups, 1):
            sheet.show(f"Group {number}", [(names[i], f"agreement {a:.2f}") for i, a in group])
        sheet.write(report, jobs)
    failures.finish()
