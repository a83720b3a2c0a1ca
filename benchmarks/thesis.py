"""Regenerate the thesis's Tables 6.1 to 6.5 and Figures 6.2 and 6.4, in docs/thesis.md."""

import contextlib
import io
import re
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import fastest, header, read, row, structure, timed
from scipy import ndimage
from thesis_denoising import table_6_5

import sepviewer as sv
from sepviewer.banks.rank_curves import error_by_rank, svd_floor
from sepviewer.kernels.fft_convolution import FFTConvolver
from sepviewer.segmentation.core import metrics

DOCS = Path(__file__).parents[1] / "docs"
SPARSITY = 0.3
TITLES = "AUC", "F", "VI", "RI", "Filtering, s", "Whole prediction, s"
DRIVE = {
    "OOF": (0.933, 0.695, 0.569, 0.770, 5.70),
    "NON-SEP(121)": (0.959, 0.782, 0.554, 0.890, 2.22),
    "SEP-DIRECT(25)": (0.948, 0.756, 0.602, 0.879, 0.23),
    "SEP-COMB*(25)": (0.959, 0.785, 0.541, 0.894, 0.23),
    "SEP-TD*(25)": (0.960, 0.780, 0.583, 0.885, 0.23),
    "SEP-TD-SP(25)": (0.959, 0.777, 0.586, 0.884, 0.23),
}
FIBRES = {
    "OOF": (0.997, 0.531, 0.012, 0.998, 193.05),
    "NON-SEP(49)": (0.997, 0.571, 0.013, 0.998, 339.01),
    "SEP-COMB*(16)": (0.997, 0.570, 0.013, 0.998, 11.08),
    "SEP-TD*(16)": (0.997, 0.564, 0.013, 0.998, 11.08),
}
SEPARATIONS = {
    "SEP-COMB": {"method": "sep-comb"},
    "SEP-TD": {},
    "SEP-TD-SP": {"sparsity": SPARSITY},
}


def agreement(found, truth):
    confusion = np.bincount((2 * truth + found).ravel(), minlength=4).reshape(2, 2)
    scores = (
        partial(metrics.f_measure, index=1),
        metrics.variation_of_information,
        metrics.rand_index,
    )
    return [score(confusion) for score in scores]


def scores_of(model, cases):
    """Over whole images, each at the threshold of its best F, and then averaged."""
    rows = []
    for image, truth, field in cases:
        seconds, result = timed(partial(model.predict, image, threads=1))
        chances = np.clip(result.data[0, 1] * field, 1e-9, 1 - 1e-7, dtype=np.float64)
        odds = np.log(chances / (1 - chances))
        curves = metrics.curves(metrics.margin_counts(odds.ravel(), truth.ravel()))
        best = np.argmax(
            curves.precision * curves.recall / (curves.precision + curves.recall + 1e-30)
        )
        threshold = np.quantile(odds[truth], 1 - curves.recall[best])
        rows.append([curves.auc, *agreement(odds >= threshold, truth), seconds])
    return np.mean(rows, axis=0)


def by_fft(filters, pixels):
    """The filters' own transforms are made beforehand, as they serve every image of a size."""
    padded = np.pad(pixels, [(0, taps - 1) for taps in filters.shape[1:]])
    some = FFTConvolver(filters[:4], padded.shape)
    return fastest(lambda: list(some.convolve(padded)), rounds=3)[0] * len(filters) / len(some)


def classification_table(published, banks, train, cases):
    pixels = np.asarray(cases[0][0], np.float32)[0, 0].squeeze()
    for name, theirs in published.items():
        bank = banks.get(name.partition("(")[0].rstrip("*"))
        features = "oof" if bank is None else "dense" if name.startswith("NON") else "separable"
        *ours, seconds = scores_of(train(bank=bank, features=features), cases)
        if features == "separable":
            filtering = f"{fastest(partial(bank.apply, pixels, threads=1), rounds=3)[0]:.2g}"
        else:
            filtering = f"{by_fft(bank.filters, pixels):.2g}" if bank else "–"
        cells = (f"{a:.3f} ({b:.3f})" for a, b in zip(ours, theirs, strict=False))
        row(name, *cells, f"{filtering} ({theirs[-1]})", f"{seconds:.2g}")
    *ours, seconds = scores_of(train(head="network"), cases)
    row("sepviewer's default", *(f"{value:.3f}" for value in ours), "–", f"{seconds:.2g}")


def separation_table(bank, rank, published):
    header("Ours (thesis)", "Time, s", "Mean squared error", "Zeros in the filters")
    for name, (seconds, error) in published.items():
        work = partial(sv.separate, bank, rank, **SEPARATIONS[name])
        found = work()
        ours = np.mean((found.reconstruct().filters - bank.filters) ** 2)
        time = f"{fastest(work, rounds=3)[0]:.2g} ({seconds})"
        row(name, time, f"{ours:.1e} ({error})", f"{found.zeros:.0%}")


def banks_from(dense, rank):
    separated = {name: sv.separate(dense, rank, **options) for name, options in SEPARATIONS.items()}
    return {"NON-SEP": dense, **separated}


def green(name):
    return sv.Image.from_array(np.asarray(read(name))[0, 1, 0])


def drive():
    folder, numbers = "drive/training", range(21, 41)
    images = [green(f"{folder}/images/{n}_training.tif") for n in numbers]
    masks = [read(f"{folder}/1st_manual/{n}_manual1.gif") for n in numbers]
    within = [read(f"{folder}/mask/{n}_training_mask.gif") for n in numbers]
    banks = banks_from(dense := sv.learn_bank(images, 121, 21), 25)
    banks["SEP-DIRECT"] = sv.learn_bank(images, 25, 21, method="sep-direct")
    cases, seconds = [], []
    for n in (f"{n:02}" for n in range(1, 21)):
        truth, field = (
            structure(f"drive/test/{name}")
            for name in (f"1st_manual/{n}_manual1.gif", f"mask/{n}_test_mask.gif")
        )
        cases.append((green(f"drive/test/images/{n}_test.tif"), truth, field))
        second = np.asarray(read(f"drive/test/2nd_manual/{n}_manual2.gif").palette_indices)
        seconds.append(agreement(second.reshape(truth.shape) > 0, truth))
    with section("Table 6.1"):
        header("Ours (thesis)", *TITLES)
        pairs = zip(np.mean(seconds, axis=0), (0.788, 0.380, 0.930), strict=True)
        row("Second observer", "–", *(f"{a:.3f} ({b:.3f})" for a, b in pairs), "–", "–")
        train = partial(sv.train, images, masks=masks, within=within, head="forest")
        classification_table(DRIVE, banks, train, cases)
    with section("Table 6.2"):
        published = {
            "SEP-COMB": ("lost",) * 2,
            "SEP-TD": (18.47, "2.7e-04"),
            "SEP-TD-SP": (35.89, "5.3e-04"),
        }
        separation_table(dense, 25, published)
    return dense


def fibres():
    def stack(name):  # without its voxel size, so that filters are 13 deep, as in the thesis
        return sv.Image.from_array(np.asarray(read(f"diadem/{name}.tif"))[0, 0])

    images = [stack("OP_1")]
    banks = banks_from(dense := sv.learn_bank(images, 49, 13), 16)
    train = partial(sv.train, images, masks=[structure("diadem/OP_1_truth.tif")], head="logistic")
    with section("Table 6.3"):
        header("Ours (thesis)", *TITLES)
        cases = [(stack("OP_4"), structure("diadem/OP_4_truth.tif"), True)]
        classification_table(FIBRES, banks, train, cases)
    with section("Table 6.4"):
        separation_table(dense, 16, {"SEP-COMB": (8370, "1.8e-05"), "SEP-TD": (13.58, "9.0e-06")})
    return dense


def figure_6_2():
    rng, (figure, panels) = np.random.default_rng(0), plt.subplots(1, 2, figsize=(9, 3.4))
    setups = ((512, 512), 121, 25, range(5, 34, 4)), ((64, 128, 128), 49, 16, range(5, 16, 2))
    for panel, (shape, count, rank, sizes) in zip(panels, setups, strict=True):
        pixels, times = rng.random(shape, np.float32), []
        for size in sizes:
            filters = rng.random((count, *[size] * len(shape)), np.float32)
            bank = sv.SeparableBank(tuple(rng.random((len(shape), rank, size))), np.eye(rank), 0.0)
            direct = count * timed(partial(ndimage.convolve, pixels, filters[0]))[0]
            separable = fastest(partial(bank.apply, pixels, threads=1))[0]
            times.append((direct, by_fft(filters, pixels), separable))
        names = f"{count} dense, direct", f"{count} dense, by FFT", f"{rank} separable"
        panel.semilogy(sizes, times, "o-", label=names)
        panel.set(title="×".join(map(str, shape)), xlabel="Filter size", ylabel="s", xticks=sizes)
        panel.legend(loc="center right", bbox_to_anchor=(1, 0.62), fontsize="small")
    save(figure, "6_2")


def figure_6_4(banks):
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4))
    for panel, (title, bank) in zip(panels, banks.items(), strict=True):
        curves = np.transpose([list(error_by_rank(bank, 0, 64)), svd_floor(bank, 64)])
        names = "SEP-TD", "Lowest possible (SVD)"
        panel.plot(range(1, 65), curves**2 * np.mean(bank.filters**2), label=names)
        panel.set(title=title, xlabel="Rank", ylabel="Mean squared error", ylim=0)
        panel.legend()
    save(figure, "6_4")


def save(figure, number):
    figure.tight_layout()
    figure.savefig(DOCS / "images" / f"thesis_{number}.png", dpi=100)


@contextlib.contextmanager
def section(title):
    """What is printed inside replaces the first table under this heading."""
    with contextlib.redirect_stdout(printed := io.StringIO()):
        yield
    page, table = DOCS / "thesis.md", printed.getvalue().lstrip()
    pattern = rf"(?ms)(^## {re.escape(title)}.*?)(?:^\|[^\n]*\n)+"
    page.write_text(
        re.sub(pattern, lambda old: old[1] + table, page.read_text("utf-8"), count=1), "utf-8"
    )
    print(title, table, sep="\n", flush=True)


if __name__ == "__main__":
    plt.style.use("tableau-colorblind10")
    figure_6_2()
    figure_6_4({"DRIVE, 121 filters of 21²": drive(), "Fibres, 49 filters of 13³": fibres()})
    with section("Table 6.5"):
        table_6_5()
