"""`learned_superres` on the books that it was not trained on, beside Park's model and Huber's, and in parts."""

import time

from mrftext.models import learned_superres

from . import books
from .ablation import alone
from .harness import duration, isolated, table
from .pages import UNSEEN


def quality_rows(data):
    network = alone(learned_superres)
    for blur, psf in books.BLURS.items():
        for book in UNSEEN:
            page, examples = books.pages(data, book)
            truth = books.middle(page)
            restore = books.degrade(truth, psf)[2]
            choices = [
                {"model": "park2005", "examples": [examples]},
                {"model": network},
                {"model": network, "passes": 2},
                {},
            ]
            errors = [books.tuned_huber(restore, truth), *(books.rmse(restore(**c).image, truth) for c in choices)]
            yield blur, book, *(f"{e:.4f}" for e in errors), *(f"{errors[-1] / e:.3f}" for e in errors[:2])


def whole_page(data, book, psf, model):
    truth, examples = books.pages(data, book)
    restore, times = books.degrade(truth, psf)[2], []
    for _ in range(2):
        began = time.perf_counter()
        image = restore(model=model, **({"examples": [examples]} if model == "park2005" else {})).image
        times.append(duration(time.perf_counter() - began))
    return f"{books.rmse(image, truth):.4f}", *times


def page_rows(data):
    for book, (blur, psf) in zip(UNSEEN, books.BLURS.items(), strict=True):
        for model in ("park2005", "learned_superres"):
            row, peak = isolated(whole_page, data, book, psf, model)
            yield f"{book}, {blur}", model, *row, f"{peak:.0f} MiB"


def run(data):
    models = ["tuned Huber", "park2005", "network alone", "second pass's g", "whole MRF"]
    table("Unseen books: RMSE", ["blur", "book", *models, "over Huber", "over Park"], quality_rows(data))
    table("Unseen books: whole pages", ["page", "model", "RMSE", "first call", "second call", "peak"], page_rows(data))
