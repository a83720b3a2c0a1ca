"""The Batch step: the current model or denoising, on files and folders."""

import time
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QListWidget, QPlainTextEdit

from sepviewer.batch.run import RESULT_FORMATS, batch_images, equivalent_command, run_batch
from sepviewer.batch.series import Action, BatchSettings, Outcome
from sepviewer.data.errors import Cancelled
from sepviewer.data.image import describe_spacing
from sepviewer.gui.actions.grouping import GroupingDialog
from sepviewer.gui.actions.projects import Projects
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import Choice, button, checkbox, form, label, row, show_text
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.widgets.page import Page
from sepviewer.images.channel_groups import AUTO, describe_groups
from sepviewer.io.files import printable
from sepviewer.project import ProjectEdits


class BatchPage(Page):
    step, title = Step.BATCH, "Batch"
    panel_share = 0.3

    def __init__(self, state: Workspace, jobs: JobRunner, projects: Projects) -> None:
        super().__init__(state, jobs)
        self._projects = projects
        self._folder: Path | None = None
        self._outcomes: list[Outcome] = []
        self._began = 0.0
        self.panel = self.log = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.log.setPlaceholderText("Each file's outcome is listed here.")
        self.list = QListWidget()
        self.list.setFixedHeight(110)
        self.list.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add_files = button("Add files…", lambda: self._add(dialogs.choose_images(self)))
        self.add_folder = button("Add folder…", self._add_folder)
        self._channel_files, self._surveyed = AUTO, object()
        self.grouping = label(role="hint")
        self.regroup = button("Channel files…", self._choose_grouping)
        self.output = button("", self._choose_output)
        kinds = {
            "Classes": "classes",
            "Probabilities": "probabilities",
            "Denoised image": "denoised",
        }
        self.kind = Choice(kinds, lambda _: self._refresh())
        self.format = Choice({name: name for name in RESULT_FORMATS}, lambda _: self._refresh())
        tables = {"No": None, "Into an Excel workbook": "xlsx", "Into CSV files": "csv"}
        tip = "With the clean-up and corrections of Measure, and the classes of Objects"
        self.measure = Choice(tables, lambda _: self._refresh(), tip)
        self.remembered = {"format": self.format, "measure": self.measure}
        self.overwrite = checkbox("Replace earlier results", lambda _: self._refresh())
        self.from_project = label(role="hint")
        self.run = button("", self._toggle, role="main")
        self.advice, self.command = (
            label(role="advice"),
            QPlainTextEdit(readOnly=True, tabChangesFocus=True),
        )
        self.command.setFixedHeight(80)
        self.command.setPlaceholderText("Choose files and a folder, and save the project.")
        self.copy = button(
            "Copy", lambda: QApplication.clipboard().setText(self.command.toPlainText())
        )
        heading = label("The same as a command", "heading")
        self.arrange(
            self.list,
            row(self.add_files, self.add_folder, button("Remove", self._remove)),
            self.grouping,
            self.regroup,
            form(
                {
                    "Save to": self.output,
                    "Result": self.kind,
                    "Format": self.format,
                    "Measure": self.measure,
                }
            ),
            self.overwrite,
            self.from_project,
            self.run,
            self.advice,
            row(heading, self.copy, stretch=heading),
            self.command,
        )
        projects.changed.connect(self._refresh)
        jobs.changed.connect(self._show_time_left)
        self._refresh()

    @property
    def _inputs(self) -> list[Path]:
        return [Path(self.list.item(index).text()) for index in range(self.list.count())]

    @property
    def _denoises(self) -> bool:
        return bool(self.kind.value == "denoised")

    @property
    def _settings(self) -> BatchSettings:
        examples, edits = self.state.sorting.all_examples, self._projects.edits
        if self._denoises:
            return BatchSettings(False, self.format.value, self.overwrite.isChecked(), edits=edits)
        return BatchSettings(
            self.kind.value == "probabilities",
            self.format.value,
            self.overwrite.isChecked(),
            ignore_voxel_size=self.state.segmentation.ignore_voxel_size,
            ignore_channel_names=self.state.segmentation.settings.ignore_channel_names,
            measure=self.state.measuring.settings if self.measure.value else None,
            sorter=examples if examples.can_sort else None,
            channel_files=self._channel_files,
            table=self.measure.value or "xlsx",
            edits=edits,
        )

    def _add(self, paths: list[Path]) -> None:
        known = set(self._inputs)
        self.list.addItems([str(path) for path in paths if path not in known])
        self._refresh()

    def _add_folder(self) -> None:
        if folder := dialogs.choose_folder(self, "Add the images in a folder"):
            self._add([folder])

    def _remove(self) -> None:
        if count := self.list.count():
            self.list.takeItem(self.list.currentRow() % count)  # the last, if none is chosen
            self._refresh()

    def _choose_output(self) -> None:
        self._folder = dialogs.choose_folder(self, "Save the results to") or self._folder
        self._refresh()

    def _refresh(self) -> None:
        folder, project, running = self._folder, self._projects.path, self.jobs.active("batch")
        self.output.setText(folder.name[-24:].replace("&", "&&") if folder else "Choose a folder…")
        needs = {
            "Paint some strokes, or open a model, first.": self.state.segmentation.model
            or self._denoises,
            "Add the files or folders.": self._inputs,
            "Choose a folder for the results.": folder,
        }
        lacking = next((advice for advice, given in needs.items() if not given), "")
        verb = "Denoise" if self._denoises else "Segment"
        self.run.setText("Cancel" if running else f"{verb} them all")
        self.measure.setEnabled(not self._denoises)
        self.run.setEnabled(bool(running) or not lacking)
        if not running:
            show_text(self.advice, lacking)
        self._show_grouping()
        show_text(self.from_project, _taken_over(self._projects.edits))
        command = ""
        if folder and project and self._inputs and not self._projects.unsaved:
            command = equivalent_command(
                project, self._inputs, folder, self._settings, self._denoises
            )
        self.command.setPlainText(command)
        self.copy.setEnabled(bool(command))

    def _show_grouping(self) -> None:
        model, inputs = None if self._denoises else self.state.segmentation.model, self._inputs
        survey = inputs, self._channel_files, model and (model.channels, model.channel_names)
        if survey == self._surveyed:
            return
        self._surveyed, settings = survey, self._settings

        def work(job: Job) -> list[str]:
            paths, groups = batch_images(model, inputs, settings)
            return describe_groups(groups, paths, 1)

        def done(lines: list[str]) -> None:
            if survey == self._surveyed:
                show_text(self.grouping, "\n".join(map(str.strip, lines)))

        done([])
        self.regroup.setVisible(bool(model and inputs))
        if model and inputs:
            self.jobs.submit("grouping", work, done, failed=lambda error: done([str(error)]))

    def _choose_grouping(self) -> None:
        model, inputs = self.state.segmentation.model, self._inputs

        def chosen(choice: str) -> None:
            self._channel_files = choice
            self._refresh()

        self.jobs.submit(
            "choose grouping",
            lambda _: batch_images(model, inputs, BatchSettings()),
            lambda images: GroupingDialog(
                self, images[0], images[1], chosen, self._channel_files
            ).open(),
        )

    def _toggle(self) -> None:
        if job := self.jobs.active("batch"):
            self.jobs.stop(job)
        elif self._denoises:
            self._start(self.state.denoising.settings)
        else:
            self.state.segmentation.with_model(self._start)

    def _start(self, action: Action) -> None:
        inputs, folder, settings = self._inputs, self._folder, self._settings
        assert folder

        def work(job: Job) -> None:
            outcomes = []
            for outcome in run_batch(action, inputs, folder, settings, job.progress):
                outcomes.append(outcome)
                job.publish(list(outcomes))

        self.log.clear()
        self._outcomes, self._began = [], time.monotonic()
        self.jobs.submit(
            "batch", work, self._end, label="Batch", preview=self._list, failed=self._end
        )
        self._refresh()

    def _list(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes[len(self._outcomes) :]:
            verb = "Already done:" if outcome.resumed else "Saved"
            failure = str(outcome.error).replace(
                "use --overwrite", "tick “Replace earlier results”"
            )
            done = " ".join([verb, outcome.output.name + "." * bool(outcome.notes), *outcome.notes])
            self.log.appendPlainText(printable(f"Failed: {failure}" if outcome.error else done))
        self._outcomes = outcomes

    def _show_time_left(self) -> None:
        if job := self.jobs.active("batch"):
            left = (time.monotonic() - self._began) * (1 / max(job.fraction, 0.01) - 1)
            amount = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
            show_text(self.advice, f"About {amount} left." if job.fraction else "Starting…")

    def _end(self, error: Exception | None) -> None:
        images = [outcome for outcome in self._outcomes if outcome.image]
        failed = sum(outcome.error is not None for outcome in images)
        stopped = " Stopped; running again resumes." if error else ""
        if error and self.overwrite.isChecked():
            stopped = " Stopped. Earlier results that have a table were not replaced."
        self.log.appendPlainText(f"{len(images) - failed} done, {failed} failed.{stopped}")
        self._refresh()
        if error and not isinstance(error, Cancelled):
            self.jobs.failed.emit(error)


def _taken_over(edits: ProjectEdits) -> str:
    """Return what the batch takes from the open images."""
    own, sentences = edits.images.values(), []
    if spacing := edits.typed_spacing:
        sentences.append(f"Files that state no voxel size get {describe_spacing(spacing)}.")
    elif any(image.typed_spacing and image.spacing[2] for image in own):
        sentences.append("The voxel sizes that you typed differ, so each serves only its own file.")
    if any(image.corrections for image in own):
        sentences.append("Corrections by hand apply to their own images.")
    return " ".join(sentences)
