"""The Objects step: click a few objects of each class, and the rest are sorted."""

from collections import Counter
from pathlib import Path

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import MAX_CLASS, PixelClass
from sepviewer.data.object_classes import Example, SorterRecord, object_class
from sepviewer.gui.actions.import_export import ImportExport
from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import Fold, NumberSlider, button, form, label, row
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.steps.objects.panel import SorterPanel
from sepviewer.gui.widgets.class_list import ClassList
from sepviewer.gui.widgets.mask_source import MaskSource
from sepviewer.gui.widgets.page import Page
from sepviewer.io.object_classifiers import SUFFIX
from sepviewer.object_classes.examples import example_of, example_rows
from sepviewer.object_classes.files import load_sorter

_MOST_KINDS = MAX_CLASS - 2  # the overlay needs two values of its own


class _ObjectClasses:
    """The object classes, as `ClassList` edits them."""

    lost = "examples"

    def __init__(self, state: Workspace) -> None:
        self._state = state
        self.changes = (state.sorting.events.record, state.sorting.events.selected_class)

    @property
    def classes(self) -> tuple[PixelClass, ...]:
        return self._state.sorting.record.classes

    @property
    def selected(self) -> int:
        return self._state.sorting.selected_class

    def select(self, number: int) -> None:
        self._state.sorting.selected_class = number

    def add(self) -> None:
        classes = _with_names(self.classes, [""])
        self._state.sorting.configure(classes=classes)
        self.select(classes[-1].number)

    def change(self, entry: PixelClass) -> None:
        if any(other.name == entry.name and other.number != entry.number for other in self.classes):
            self._state.announced.emit(f"There is a class “{entry.name}” already.")
        else:
            self._state.sorting.configure(
                classes=tuple(entry if c.number == entry.number else c for c in self.classes)
            )

    def remove(self) -> None:
        self._state.sorting.remove_class(self.selected)


class ObjectsPage(Page):
    step, title = Step.OBJECTS, "Objects"
    panel_share = 0.38

    def __init__(self, state: Workspace, jobs: JobRunner, results: ImportExport) -> None:
        super().__init__(state, jobs)
        self.panel = self.checks = SorterPanel(state, jobs)
        self.source, self.classes = (
            MaskSource(state, jobs, results),
            ClassList(_ObjectClasses(state)),
        )
        self.progress = label()
        self.undo, self.redo = button("Undo", state.undo), button("Redo", state.redo)
        self.folders = button(
            "From folders…", self._from_folders, "A folder that holds a folder of images per class"
        )
        self.open = button("From a sorter…", self._from_file, "Add the examples of a saved sorter")
        self.save = button("Save the sorter…", self._save, "For sepviewer measure --sorter")
        self.sparsity = NumberSlider(
            1, 100, " %", "SDTDL's sparsity σ: the share of a code that is kept"
        )
        self.sparsity.moved.connect(lambda percent: state.sorting.configure(sparsity=percent / 100))
        self.arrange(
            self.source,
            label(
                "Choose a class, and click a few of its objects. Click again to take one back.",
                "hint",
            ),
            self.classes,
            row(self.undo, self.redo),
            self.progress,
            label("More examples", "heading"),
            row(self.folders, self.open),
            self.save,
            Fold("Advanced", form({"Detail kept": self.sparsity})),
        )
        state.sorting.example_toggled.connect(self._toggle)
        for signal in (state.changed, state.objects_edited):
            signal.connect(self._refresh, max_args=0)

    def _toggle(self, object_row: int) -> None:
        state, document, measurement = (
            self.state,
            self.state.document,
            self.state.measuring.measurement,
        )
        if not (document and measurement):
            return
        number = state.sorting.selected_class

        def done(new: Example) -> None:
            rows = example_rows(measurement, document.examples)
            same = [e for e, at in zip(document.examples, rows, strict=True) if at == object_row]
            others = tuple(e for e in document.examples if e not in same)
            taken_back = any(example.number == number for example in same)
            state.sorting.set_examples(document, others if taken_back else (*others, new))

        self.jobs.submit(
            f"example {object_row}", lambda _: example_of(measurement, object_row, number), done
        )

    def _refresh(self) -> None:
        state = self.state
        if state.step is not self.step:
            return
        counts = Counter(example.number for example in state.sorting.all_examples.examples)
        listed = ", ".join(
            f"{counts[entry.number]} of “{entry.name}”" for entry in state.sorting.record.classes
        )
        after = (
            "The table in Measure has each object's class."
            if state.measuring.sorter
            else "Two classes need one each."
        )
        self.progress.setText(f"Examples: {listed}. {after}")
        self.sparsity.show_value(round(100 * state.sorting.record.sparsity))
        self.save.setEnabled(bool(state.measuring.sorter))
        self.undo.setEnabled(state.history.can_undo)
        self.redo.setEnabled(state.history.can_redo)

    def _from_folders(self) -> None:
        self._import(dialogs.choose_folder(self, "A folder with a folder of images for each class"))

    def _from_file(self) -> None:
        self._import(
            dialogs.choose_file(self, "Open a sorter", dialogs.file_kind("Sorters", SUFFIX))
        )

    def _import(self, path: Path | None) -> None:
        def work(job: Job) -> SorterRecord:
            return load_sorter(path or "", progress=job.progress).record

        def done(new: SorterRecord) -> None:
            state, names = self.state, {entry.number: entry.name for entry in new.classes}
            used = {example.number for example in state.sorting.all_examples.examples}
            kept = [
                c
                for c in state.sorting.record.classes
                if c.number in used or c != object_class(c.number)
            ]
            classes = _with_names(tuple(kept), list(names.values()))
            numbers = {entry.name: entry.number for entry in classes}
            added = (
                Example(numbers[names[e.number]], e.portrait, None, e.pixel_class)
                for e in new.examples
            )
            state.sorting.configure(
                classes=classes, examples=(*state.sorting.record.examples, *added)
            )

        if path:
            self.jobs.submit("examples", work, done, label="Reading the examples")

    def _save(self) -> None:
        sorter = self.state.measuring.sorter
        if sorter and (
            path := dialogs.choose_target(self, "Save the sorter", "objects", {SUFFIX: "Sorter"})
        ):
            save_in_background(self.state, self.jobs, path, lambda _: sorter.save(path))


def _with_names(classes: tuple[PixelClass, ...], names: list[str]) -> tuple[PixelClass, ...]:
    """Add a class for each name that is new; an empty name stands for any."""
    for name in names:
        taken = {entry.name for entry in classes}
        if name not in taken:
            free = sorted(set(range(1, _MOST_KINDS + 1)) - {entry.number for entry in classes})
            new = [
                entry for number in free if (entry := object_class(number, name)).name not in taken
            ]
            if not new:
                raise SepviewerError(f"There can be at most {_MOST_KINDS} classes of objects.")
            classes += (new[0],)
    return classes
