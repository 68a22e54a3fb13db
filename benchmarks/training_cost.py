"""One fit of `SubwindowTrees` on UIUC, beside extra-trees on raw windows. One thread each."""

import multiprocessing
import resource
import time

import datasets
import peers
from common import parser, print_table

import jp2sieve as js


def fit(name, root):
    data = datasets.uiuc(root)
    train, _ = datasets.by_member(data)[0]
    files = data.encoded(indices=train)
    model = js.SubwindowTrees(random_state=0) if name == "SubwindowTrees" else peers.RawSubwindows()
    start = time.perf_counter()
    model.fit(files, data.labels[train])
    seconds = time.perf_counter() - start
    return (
        name,
        f"{seconds:.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f}",
    )


def main():
    root = parser(__doc__).parse_args().data
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = [
            pool.apply(fit, (name, root)) for name in ("SubwindowTrees", "OpenJPEG + extra-trees")
        ]
    print_table(["975 images, 100,000 windows", "seconds", "peak GB of the process"], rows)


if __name__ == "__main__":
    main()
