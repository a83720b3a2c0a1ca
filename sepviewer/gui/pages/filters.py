"""The Filters step: the bank, its separable filters, and the rank."""

import dataclasses
from typing import Any

from PySide6.QtCore import QTimer

from sepviewer.data.bank import FilterBank
from sepviewer.gui import dialogs
from sepviewer.gui.jobs import Job, JobRunner
from sepviewer.gui.state import Workspace
from sepviewer.gui.theme import theme_for
from sepviewer.gui.views.controls import NumberSlider, button, label, row
from sepviewer.gui.views.gallery import Gallery
from sepviewer.gui.views.page import Page
from sepviewer.gui.views.plots import Plot
from sepviewer.io.banks import SUFFIXES
from sepviewer.workflows import separation
from sepviewer.workflows.banks import builtin_bank, read_bank, voxel_steps
from sepviewer.workflows.mosaic import mosaic


class FiltersPage(Page):
    title = "Filters"
    panel_share = 0.55

    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        super().__init__(state, jobs)
        self._bank: FilterBank | None = None
        self.about, self.outcome = label(), label(role="hint")
        self.rank = NumberSlider(1, 64)
        self.original, self.separable = Gallery(), Gallery()
        self.by_rank = Plot("Detail (rank)", "Error", ["Error"], dots=True)
        self.panel = row(self.original, self.separable, self.by_rank)
        self.arrange(
            self.about,
            row(button("Import…", self._import), button("Built-in", lambda: self._use(None))),
            label("Detail (rank)", "heading"),
            self.rank,
            self.outcome,
        )
        self._rested = QTimer(self, singleShot=True, interval=200)
        self._rested.timeout.connect(lambda: state.configure(separation=self._settings()))
        self.rank.moved.connect(self._separate)
        self.rank.moved.connect(lambda: self._rested.start())
        for name in ("step", "document", "settings"):
            state.events[name].connect(self._refresh)
        for view in (self.original, self.separable, self.by_rank):
            view.set_theme(theme_for(state.dark))

    def _settings(self) -> separation.SeparateSettings:
        return dataclasses.replace(self.state.settings.separation, rank=self.rank.value)

    def _import(self) -> None:
        if path := dialogs.choose_file(
            self, "Import a bank", dialogs.file_kind("Banks", *SUFFIXES)
        ):
            self.jobs.submit("bank", lambda _: separation.as_dense(read_bank(path)), self._use)

    def _use(self, bank: FilterBank | None) -> None:
        self.state.configure(bank=bank, separation=separation.SeparateSettings())

    def _refresh(self) -> None:
        document, settings = self.state.document, self.state.settings
        steps = voxel_steps(document.image) if document else (1.0, 1.0)
        bank = separation.as_dense(settings.bank or builtin_bank(steps))
        if self.state.step != self.title or bank is self._bank:
            return
        self._bank, most = bank, min(64, separation.highest_rank(bank))
        self.about.setText(f"{bank.name}: {len(bank)} filters")
        self.rank.set_range(1, most)
        self.rank.show_value(settings.separation.rank_for(bank))
        self.original.show_mosaic("Bank", mosaic(bank.filters))

        def curve(job: Job) -> None:
            errors = []
            for error in separation.error_by_rank(bank, settings.separation, most):
                errors.append(error)
                job.publish(list(errors))

        def show(errors: list[float]) -> None:
            self.by_rank.show_curve("Error", range(1, len(errors) + 1), errors)

        self.jobs.submit("rank curve", curve, preview=show)
        self._separate()

    def _separate(self) -> None:
        bank, settings = self._bank, self._settings()

        def show(found: Any) -> None:
            self.separable.show_mosaic("Separable", mosaic(found.filters))
            self.by_rank.mark(found.rank, found.error)
            self.outcome.setText(f"Error {found.error:.1%}")

        self.jobs.submit("separate", lambda _: separation.settled(bank, settings), show)
