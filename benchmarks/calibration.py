"""Whether the jobs' uncertainty maps are right."""

import numpy as np
from scipy.ndimage import binary_dilation

import mrftext as mrf

from . import books
from .harness import table
from .pages import UNSEEN, book_pages, flipped, labelled


def grey_scores(data, book, psf, model):
    """RMSE; coverage on the strokes and the pixels beside them; rank correlation over the whole image."""
    page, examples = books.pages(data, book)
    truth = books.middle(page)
    result = books.degrade(truth, psf)[2](
        model=model, uncertainty=True, **({"examples": [examples]} if model == "park2005" else {})
    )
    grids, near = (result.image, result.uncertainty, truth), binary_dilation(truth < 0.5)
    covered = mrf.calibration.coverage(*(grid[near] for grid in grids))
    return books.rmse(result.image, truth), covered, mrf.calibration.rank_correlation(*grids)


def grey_rows(data):
    for model, names in [("learned_superres", UNSEEN), ("park2005", books.BOOKS), ("joint", books.BOOKS)]:
        for blur, psf in books.BLURS.items():
            error, covered, rank = np.transpose([grey_scores(data, book, psf, model) for book in names])
            ranges = (f"{v.mean():.2f} ({v.min():.2f} to {v.max():.2f})" for v in (covered, rank))
            yield model, blur, f"{error.mean():.4f}", *ranges


def ink_error(job, pairs, **settings):
    maps, truths = zip(
        *((job(page, uncertainty=True, **settings).uncertainty, ink) for page, ink in pairs), strict=True
    )
    return mrf.calibration.reliability(*(np.concatenate([g.ravel() for g in grids]) for grids in (maps, truths))).error


def ink_rows(data):
    for model, year in [("learned_binarize", "2013"), ("learned_binarize", "2016"), ("howe2013", "2016")]:
        yield model, f"DIBCO {year}", f"{ink_error(mrf.binarize, labelled(data, year, colour=True), model=model):.3f}"
    for model, pages in [("learned_denoise", book_pages(data, UNSEEN)), ("chen2020", list(book_pages(data))[1::2])]:
        crops = [page[700:1212, 500:1012] for page in pages]
        pairs = [(flipped(crop, 0.1), ~crop) for crop in crops]
        yield model, "books, 10% flipped", f"{ink_error(mrf.denoise, pairs, model=model):.3f}"


def run(data):
    table("Grey uncertainty", ["model", "blur", "RMSE", "coverage at 90%", "rank correlation"], grey_rows(data))
    table("Probability of ink", ["model", "pages", "calibration error"], ink_rows(data))
