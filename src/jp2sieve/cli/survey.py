"""`survey`."""

from jp2sieve.cli.options import AsJson, Jobs, Paths, Report, Table, images_under
from jp2sieve.cli.output import Failures, check_target, progress, table, with_sources
from jp2sieve.errors import Error

_UNUSUAL = 2.0  # an outlier score


def survey(
    paths: Paths,
    output: Table = None,
    as_json: AsJson = False,
    report: Report = None,
    jobs: Jobs = -1,
) -> None:
    """Write each image's encoding, ink share, blank score and outlier score."""
    from jp2sieve.report.sheet import Sheet
    from jp2sieve.retrieval.survey import Row, Surveyor

    check_target(output)
    check_target(report, output)
    failures, sheet = Failures(), Sheet("Survey")
    results = with_sources(images_under(paths), Surveyor(images_under(paths), jobs).rows)
    with table(output, ["source", *Row._fields, "error"], as_json) as write:
        for source, row in progress(results, "surveyed", output):
            if isinstance(row, Error):
                write(source, *[None] * len(Row._fields), row.cause)
                failures.note(row)
                continue
            write(source, *row, None)
            caption = f"ink {row.ink_share:.1%}, outlier {row.outlier_score:.1f}"
            if row.blank:
                caption = f"blank score {row.blank_score:.2f}"
                sheet.rank("Blank, the least sure first", source, caption, -row.blank_score)
            elif row.outlier_score >= _UNUSUAL:
                sheet.rank("Unusual, the most first", source, caption, row.outlier_score)
            else:
                sheet.sample("The others", source, caption)
    if report:
        sheet.write(report, jobs)
    failures.finish()
