"""A `WaveletClassifier`, from bytes to labels, against OpenJPEG's decode alone. One thread."""

from functools import partial

import datasets
from common import decode_with_openjpeg, parser, print_table, side_by_side
from threadpoolctl import threadpool_limits

import jp2sieve as js


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=250)
    options = arguments.parse_args()
    rows = []
    for load in (datasets.uiuc, datasets.eth80):
        data = load(options.data)
        train, _ = datasets.by_member(data)[0]
        model = js.WaveletClassifier(n_jobs=-1).fit(data.encoded(indices=train), data.labels[train])
        model.set_params(n_jobs=1)
        for encoding in ("lossless", "lossy-10"):
            files = data.encoded(encoding, data.spread(options.images))
            with threadpool_limits(1):
                times = side_by_side(
                    {
                        "ours": partial(model.predict, files),
                        "peer": partial(decode_with_openjpeg, files),
                    }
                )
            each = [f"{1000 * times[job] / len(files):.2f}" for job in times]
            rows.append([data.name, encoding, *each, f"{times['peer'] / times['ours']:.1f}x"])
    print_table(["set", "files", "predict, ms", "OpenJPEG, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
