"""The Denoise step: a preview, its few settings, and the result."""

from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox

from sepviewer.data.arrays import Array, describe_shape
from sepviewer.data.denoising import MOST_STRENGTH
from sepviewer.data.errors import Cancelled
from sepviewer.data.image import Image
from sepviewer.denoising.denoiser import Denoiser
from sepviewer.denoising.preview import Comparison, psnr_by_rank
from sepviewer.gui.actions.import_export import IMAGE_KINDS, ImportExport
from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import (
    Choice,
    Fold,
    NumberSlider,
    button,
    checkbox,
    form,
    label,
    show_text,
)
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.widgets.page import Page
from sepviewer.gui.widgets.plots import Plot
from sepviewer.images.files import read_image
from sepviewer.images.streaming import RunOptions

_METHODS = {"Best (recommended)": "grouped", "Dictionary alone": "ksvd"}


class DenoisePage(Page):
    step, title = Step.DENOISE, "Denoise"
    panel_share = 0.32

    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__(state, jobs)
        self._results = results
        self._scored: object = None
        self._reference: tuple[Image, Image] | None = None
        self.panel_open = False
        self.panel = self.plot = Plot(
            state, jobs, "Detail (rank)", "PSNR, dB", {"PSNR": "accent o"}
        )
        self.comparison = Choice(
            {way.value: way for way in Comparison},
            partial(setattr, state.denoising, "comparison"),
            "Hold H to see the original. Removed noise should show no structure.",
        )
        self.strength = NumberSlider(
            0, round(100 * MOST_STRENGTH), " %", "Higher is smoother, and loses more detail."
        )
        self.sigma = QDoubleSpinBox(minimum=0, maximum=1e9, decimals=3)
        self.sigma.setSpecialValueText("Automatic")
        self.sigma.setKeyboardTracking(False)
        self.sigma.setToolTip("The noise's standard deviation (σ), in the image's own values")
        self.method = Choice(
            _METHODS,
            lambda method: state.set_denoising(method=method),
            "The dictionary alone is the thesis's K-SVD. Best then filters alike patches together.",
        )
        self.dimensions = Choice(
            {"Automatic": None, "2D": 2, "3D": 3},
            lambda count: state.set_denoising(dimensions=count),
            "2D goes slice by slice.",
        )
        self.channel = Choice(
            {},
            partial(setattr, state.denoising, "channel"),
            "Whose dictionary is shown and scored. Every channel is denoised.",
        )
        self.advice, self.dictionary = label(role="advice"), label(role="hint")
        self.use = checkbox(
            "Denoise before segmenting",
            lambda on: state.segmentation.configure(
                denoise=state.denoising.settings if on else None
            ),
            "The model then denoises every image in this way. Measure still reads the original.",
        )
        self.adapt = checkbox(
            "Adapt it to each image",
            lambda on: state.set_denoising(adapt=on),
            "Slower, and better on images that are unlike those it came from",
        )
        self.export = button("Save the denoised image…", self._export, role="main")
        self.tune = button(
            "Show it in Filters", self._go_to_filters, "To see, separate, save or replace it"
        )
        self.compare = button(
            "Compare with a clean image…", self._load_reference, "Plots PSNR against rank"
        )
        rows = {"Noise level": self.sigma, "Method": self.method, "2D or 3D": self.dimensions}
        self.advanced = Fold("Advanced", form({**rows, "Channel": self.channel}))
        self.arrange(
            form({"Show": self.comparison, "Strength": self.strength}),
            self.advice,
            self.use,
            self.export,
            label("Dictionary", "heading"),
            self.dictionary,
            self.adapt,
            self.tune,
            self.compare,
            self.advanced,
        )
        self.strength.moved.connect(lambda percent: state.set_denoising(strength=percent / 100))
        self.sigma.valueChanged.connect(lambda sigma: state.set_denoising(sigma=sigma or None))
        self.plot.picked.connect(lambda rank: state.set_denoising(rank=int(rank)))
        for signal in (state.events.document, state.image_changed):
            signal.connect(self._list_channels)
        for signal in (
            state.events.step,
            state.segmentation.events.settings,
            state.denoising.events.settings,
            state.denoising.events.denoiser,
            state.denoising.events.advice,
            state.canvas.events.view,
        ):
            signal.connect(self._refresh)
        for signal in (
            state.denoising.events.comparison,
            state.denoising.events.dictionary,
            state.denoising.events.channel,
        ):
            signal.connect(self._refresh)
        self._list_channels()

    def _list_channels(self) -> None:
        looks = self.state.document.displays if self.state.document else ()
        self.channel.set_options({look.name: c for c, look in enumerate(looks)})
        self.state.denoising.channel = 0
        self._refresh()

    def _refresh(self) -> None:
        state, settings = self.state, self.state.denoising.settings
        self.comparison.show_value(state.denoising.comparison)
        self.strength.show_value(round(100 * settings.strength))
        with QSignalBlocker(self.sigma):
            self.sigma.setValue(settings.sigma or 0)
        self.method.show_value(settings.method)
        self.dimensions.show_value(settings.dimensions)
        self.adapt.setVisible(settings.dictionary is not None)
        self.adapt.setChecked(settings.adapt)
        self.use.setChecked(state.segmentation.settings.denoise is not None)
        show_text(self.advice, state.denoising.advice if state.document else "Open an image first.")
        for widget in (self.export, self.tune, self.compare):
            widget.setEnabled(bool(state.document and state.denoising.denoiser))
        text = "The patterns that images are rebuilt from, learned from each image."
        if bank := settings.dictionary:
            text = f"{bank.shape[0]} patterns of {describe_shape(bank.size)}, for every image."
        self.dictionary.setText(text + f" Separated at rank {settings.rank}." * bool(settings.rank))
        self._score()

    def _go_to_filters(self) -> None:
        self.state.denoising.tunes_dictionary, self.state.step = True, Step.FILTERS

    def _export(self) -> None:
        state = self.state
        if (document := state.document) and (
            path := self._results.ask_target("denoised", IMAGE_KINDS)
        ):
            denoiser = Denoiser(
                document.image, state.denoising.settings, earlier=state.denoising.denoiser
            )
            save_in_background(
                state,
                self.jobs,
                path,
                lambda job: denoiser.run(path, RunOptions(progress=job.progress)),
            )

    def _load_reference(self) -> None:
        document = self.state.document
        if document and (path := dialogs.choose_file(self, "Open the clean image", dialogs.IMAGES)):

            def done(clean: Image) -> None:
                self._reference = document.image, clean
                self._refresh()

            self.jobs.submit("reference", lambda _: read_image(path), done, label="Opening")

    def _score(self) -> None:
        state, denoiser, pair = self.state, self.state.denoising.denoiser, self._reference
        if pair and not (state.document and pair[0] is state.document.image):
            pair = self._reference = None
        if self.panel_open != bool(pair):
            self.panel_open = bool(pair)
            self.panel_changed.emit()
        if not (pair and denoiser and denoiser.image is pair[0] and state.step is self.step):
            self.jobs.cancel("psnr")
            self._scored = None
            return
        place = state.canvas.view.frame if state.canvas.view else 0, state.denoising.channel
        if self._scored == (request := (denoiser, pair, place)):
            return
        self._scored = request

        def work(job: Job) -> None:
            points = []
            for point in psnr_by_rank(denoiser, pair[1], *place, job.progress):
                points.append(point)
                job.publish(np.array(sorted(points)))

        def show(points: Array) -> None:
            ranks, scores = points[1:].T
            self.plot.show_curve("PSNR", ranks, scores)
            if len(ranks):
                at = min(
                    len(ranks) - 1, int(np.searchsorted(ranks, denoiser.settings.rank or np.inf))
                )
                self.plot.mark(ranks[at], scores[at])
                self.plot.say(
                    f"From {points[0, 1]:.2f} to {scores[at]:.2f} dB. Click a rank to use it."
                )

        def failed(error: Exception) -> None:
            if not isinstance(error, Cancelled):
                self._reference = None
                self._refresh()
                self.jobs.failed.emit(error)

        self.jobs.submit("psnr", work, label="Scoring ranks", preview=show, failed=failed)
