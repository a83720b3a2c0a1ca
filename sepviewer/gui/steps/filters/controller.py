"""The background work behind the Filters step: the separation itself, and its curves."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from sepviewer.banks import rank_curves
from sepviewer.banks.deep_report import layer_curves, report_layer
from sepviewer.banks.montage import make_montage
from sepviewer.banks.report import report_bank
from sepviewer.banks.separation import (
    Bank,
    SeparateSettings,
    as_dense,
    highest_rank,
    iterate,
    separate_cached,
)
from sepviewer.data.arrays import Array
from sepviewer.data.deep_bank import DeepBank
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace
from sepviewer.gui.steps.filters.bank_panel import BankPanel
from sepviewer.segmentation.evaluation import score_by_rank

_CURVE_RANKS = 64
_PREVIEW_SECONDS = 0.04
_KEYS = ("bank gallery", "separate", "rank curve", "sparsity curve", "score")


def curve_ranks(bank: Bank | DeepBank) -> int:
    return min(_CURVE_RANKS, highest_rank(bank))


class BankAnalysis(QObject):
    """Keeps a panel up with a bank and its settings. `reported` says whether a report is final."""

    reported = Signal(object, bool)

    def __init__(self, jobs: JobRunner, panel: BankPanel) -> None:
        super().__init__(panel)
        self._jobs, self._panel = jobs, panel
        self._bank: Bank | DeepBank | None = None
        self._layer = 0
        self._settings = SeparateSettings()
        self._curved: dict[str, object] = {}
        self._errors: list[float] = []
        self._awaiting: Callable[[int], object] | None = None
        # The curves wait for the sliders to rest, so that a drag has the machine to itself.
        self._rested = QTimer(self, singleShot=True, interval=150)
        self._rested.timeout.connect(self._fill_curves)

    def show(self, bank: Bank | DeepBank, settings: SeparateSettings, layer: int = 0) -> None:
        same = bank is self._bank and layer == self._layer
        if same and settings == self._settings:
            return
        if bank is not self._bank:
            self.stop()
        if not same:
            for plot in (self._panel.by_rank, self._panel.by_sparsity):
                plot.clear_curves()
            self._jobs.submit(
                "bank gallery",
                lambda _: make_montage(_original_filters(bank, layer)),
                self._panel.galleries["Original"].show_montage,
            )
        self._bank, self._settings, self._layer = bank, settings, layer

        def work(job: Job) -> object:
            if isinstance(bank, DeepBank):
                return report_layer(bank, separate_cached(bank, settings, job.progress), layer)
            dense, history, shown = as_dense(bank), [], time.monotonic() - _PREVIEW_SECONDS + 0.015
            for solver in iterate(bank, settings):
                job.progress.check()
                history.append((solver.sweeps, solver.error))
                if time.monotonic() - shown > _PREVIEW_SECONDS:
                    job.publish(report_bank(dense, solver.separation(), tuple(history)))
                    shown = time.monotonic()
            return report_bank(dense, solver.separation(), tuple(history))

        self._jobs.submit(
            "separate",
            work,
            lambda report: self.reported.emit(report, True),
            label="Separating the filters",
            preview=lambda report: self.reported.emit(report, False),
        )
        self._rested.start()

    def stop(self) -> None:
        """Drop all work; the next `show` starts afresh."""
        for key in _KEYS:
            self._jobs.cancel(key)
        self._bank, self._curved, self._errors, self._awaiting = None, {}, [], None

    def show_score_by_rank(self, state: Workspace, bank: Bank | DeepBank) -> None:
        """Plot what rank buys: the segmentation's score, and its time."""
        (images, strokes), truths, plot = (
            state.painting.painted,
            state.segmentation.truths,
            self._panel.score_plot,
        )
        separation = dataclasses.replace(state.segmentation.settings.separation, rank=None)
        settings = dataclasses.replace(state.segmentation.settings, separation=separation)
        request = bank, settings, strokes, truths
        if self._curved.get("score") == request:
            return
        self._curved["score"] = request
        ranks = np.unique(np.geomspace(1, curve_ranks(bank), 6).round().clip(1, curve_ranks(bank)))

        def work(job: Job) -> None:
            points = []
            scores = score_by_rank(
                images, strokes, truths, settings, ranks.astype(int).tolist(), job.progress
            )
            for rank, quality, seconds in scores:
                points.append((rank, quality.best_f, quality.auc, 1000 * seconds))
                job.publish(np.transpose(points))

        def show(columns: Array) -> None:
            for name, values in zip(
                ("Best F", "AUC", "ms per megapixel"), columns[1:], strict=True
            ):
                plot.show_curve(name, columns[0], values)

        def failed(error: Exception) -> None:
            self._curved.pop("score", None)
            plot.say(str(error).partition(". ")[0][:60] or "Stopped")

        plot.clear_curves()
        plot.say("Against the truth mask" if truths else "On strokes held out in turn")
        self._jobs.submit("score", work, label="Scoring ranks", preview=show, failed=failed)

    def stop_score_by_rank(self) -> None:
        if self._jobs.active("score"):
            self._jobs.cancel("score")
            self._curved.pop("score", None)

    def suggest(self, choose: Callable[[int], object]) -> None:
        """Call `choose` with the rank at the curve's knee, once the curve is complete."""
        self._awaiting = choose
        if self._bank and len(self._errors) == curve_ranks(self._bank):
            self._awaiting = None
            choose(rank_curves.knee(self._errors))

    def _fill_curves(self) -> None:
        bank, dense = self._bank, dataclasses.replace(self._settings, sparsity=0.0)
        if isinstance(bank, DeepBank):
            if self._curved.get("rank curve") != (wanted := (self._layer, dense.rank_for(bank))):
                self._curved["rank curve"] = wanted
                self._layer_curves(bank, *wanted)
            return
        for key, request, fill in (
            ("rank curve", dense.seed, self._rank_curve),
            ("sparsity curve", dense, self._sparsity_curve),
        ):
            if bank and self._curved.get(key) != request:
                self._curved[key] = request
                fill(bank, dense)

    def _layer_curves(self, bank: DeepBank, layer: int, rank: int) -> None:
        def work(job: Job) -> dict[str, list[list[float]]]:
            curves = defaultdict(list)
            for name, *point in layer_curves(bank, layer, rank):
                job.progress.check()
                curves[name].append(point)
            return curves

        def show(curves: dict[str, list[list[float]]]) -> None:
            self._errors = [error for error, _ in curves["rank"]]
            ranks = np.arange(len(self._errors)) + 1
            self._panel.by_rank.show_curve("Error", ranks, np.multiply(100, self._errors))
            self._show_sparsity(curves["sparsity"])
            if self._awaiting:
                self.suggest(self._awaiting)

        self._jobs.submit("rank curve", work, show)

    def _rank_curve(self, bank: Bank, settings: SeparateSettings) -> None:
        most, plot = curve_ranks(bank), self._panel.by_rank

        def work(job: Job) -> None:
            floor, errors, speeds = rank_curves.svd_floor(bank, most), [], []
            for error in rank_curves.error_by_rank(bank, settings.seed, most, job.progress):
                errors.append(error)
                if len(errors) % 4 == 0:
                    job.publish((floor, list(errors), []))
            for pair in rank_curves.speed_ups(bank, most):
                job.progress.check()
                speeds.append(pair)
            job.publish((floor, errors, speeds))

        def show(curves: tuple[list[float], list[float], list[tuple[int, float]]]) -> None:
            floor, self._errors, speeds = curves
            for name, values in (("Error", self._errors), ("Lowest possible", floor)):
                plot.show_curve(name, np.arange(len(values)) + 1, np.multiply(100, values))
            plot.show_curve("Speed-up", *np.reshape(speeds, (-1, 2)).T)
            if self._awaiting:
                self.suggest(self._awaiting)

        self._jobs.submit("rank curve", work, preview=show)

    def _sparsity_curve(self, bank: Bank, settings: SeparateSettings) -> None:
        def work(job: Job) -> None:
            points = []
            for point in rank_curves.error_by_sparsity(bank, settings, job.progress):
                points.append(point)
                job.publish(list(points))

        self._jobs.submit("sparsity curve", work, preview=self._show_sparsity)

    def _show_sparsity(self, points: Sequence[Sequence[float]]) -> None:
        levels = 100 * rank_curves.SPARSITIES[: len(points)]
        for name, values in zip(("Error", "Zeros"), np.transpose(points), strict=True):
            self._panel.by_sparsity.show_curve(name, levels, 100 * values)


def _original_filters(bank: Bank | DeepBank, layer: int) -> Array:
    shown = report_layer(bank, bank, layer).bank if isinstance(bank, DeepBank) else as_dense(bank)
    return shown.filters
