"""The Filters step: choosing or learning a bank, and tuning its rank and sparsity."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from PySide6.QtWidgets import QFormLayout

from sepviewer.banks import library
from sepviewer.banks.montage import Montage
from sepviewer.banks.report import BankReport
from sepviewer.banks.separation import (
    Bank,
    SeparateSettings,
    as_dense,
    highest_rank,
    separate_cached,
)
from sepviewer.data.arrays import describe_shape
from sepviewer.data.deep_bank import BankLayer, DeepBank
from sepviewer.data.errors import AmbiguousBank, SepviewerError
from sepviewer.denoising.denoiser import separation_of
from sepviewer.denoising.ksvd import dct_dictionary
from sepviewer.gui.actions.saving import save_in_background
from sepviewer.gui.base import dialogs
from sepviewer.gui.base.controls import (
    Choice,
    Fold,
    NumberSlider,
    button,
    form,
    label,
    menu_button,
    row,
    show_text,
)
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Step, Workspace
from sepviewer.gui.steps.filters.bank_chooser import BankChooser
from sepviewer.gui.steps.filters.bank_finder import BankFinder
from sepviewer.gui.steps.filters.bank_panel import BankPanel
from sepviewer.gui.steps.filters.controller import BankAnalysis, curve_ranks
from sepviewer.gui.steps.filters.filter_inspector import FilterInspector
from sepviewer.gui.steps.filters.learn_form import LearnForm
from sepviewer.gui.widgets.page import Page
from sepviewer.io.banks.files import SUFFIXES
from sepviewer.segmentation.settings import feature_steps

_METHODS = {"Alternating (fast)": "als", "Gradient": "gradient", "Nuclear norm": "sep-comb"}
_UNUSED = "Your structures are too thin to gain from this bank, so it is used only if you tune it."
_FORMATS = {
    ".npz": "NumPy archive",
    ".npy": "NumPy",
    ".mat": "MATLAB",
    ".tif": "TIFF",
    ".txt": "Text",
}


class FiltersPage(Page):
    step, title = Step.FILTERS, "Filters"
    panel_share = 0.54

    def __init__(self, state: Workspace, jobs: JobRunner, alone: bool = False) -> None:
        """Build the page. If `alone`, it has no Denoise step beside it, and no canvas of the
        window's.
        """
        super().__init__(state, jobs)
        self.report: BankReport | None = None
        self._choice: tuple[int, bool] | None = None
        self.panel = self.views = BankPanel(state, jobs)
        self.side = self.inspector = FilterInspector(state, jobs)
        self.analysis = BankAnalysis(jobs, self.views)
        self.learning = LearnForm(state, jobs)
        self.inspector.offers_volume = not alone
        self._build_controls()
        self.purpose.setHidden(alone)

        self.rank.moved.connect(lambda rank: self._tune(rank=rank))
        self.sparsity.moved.connect(lambda percent: self._tune(sparsity=percent / 100))
        for plot in (self.views.by_rank, self.views.score_plot):
            plot.picked.connect(lambda rank: self._tune(rank=int(rank)))
        self.views.plot_tabs.currentChanged.connect(self._refresh)
        self.views.by_sparsity.picked.connect(
            lambda percent: self._tune(sparsity=round(percent) / 100)
        )
        for slider in self.emphasis.values():
            slider.moved.connect(self._set_emphasis)
        self.views.picked.connect(lambda *choice: self._select(choice))
        self.inspector.closed.connect(lambda: self._select(None))
        self.analysis.reported.connect(self._show_report)
        self.learning.began.connect(self._begin_learning)
        self.learning.advanced.connect(self._show_step)
        self.learning.ended.connect(self._end_learning)
        for signal in (
            state.events.step,
            state.events.document,
            state.segmentation.events.settings,
        ):
            signal.connect(self._refresh)
        for signal in (
            state.denoising.events.tunes_dictionary,
            state.denoising.events.settings,
            state.denoising.events.dictionary,
        ):
            signal.connect(self._refresh)
        state.image_changed.connect(self._refresh)
        state.segmentation.events.model.connect(self._show_use)

    def _build_controls(self) -> None:
        self.about, self.outcome, self.unused = label(), label(role="hint"), label(role="hint")
        self.purpose = Choice(
            {"The bank for segmenting": False, "The dictionary for denoising": True},
            partial(setattr, self.state.denoising, "tunes_dictionary"),
        )
        generators = {
            title: partial(self._generate, kind) for kind, (title, *_) in library.GENERATORS.items()
        }
        sources: dict[str, Any] = {
            "From a file…": self._import,
            "Built-in": partial(self._use, None),
            "Built-in, of one layer": lambda: self._use(library.builtin_bank(self._steps)),
            **generators,
        }
        self.layer = Choice(
            {}, lambda _: self._refresh(), "Each layer filters what the one before gives."
        )
        self.finder = BankFinder(self.state, self.jobs)
        self.load = menu_button("Load", sources)
        targets = {"The bank…": self._export_bank, "The separable filters…": self._export_separable}
        self.save = menu_button("Save", targets)
        self.rank = NumberSlider(
            1, 64, tip="How many separable filters stand in for the bank: the CP rank."
        )
        self.suggest = button(
            "Suggest",
            lambda: self.analysis.suggest(lambda rank: self._tune(rank=rank)),
            "Choose the rank past which the error falls only slowly",
        )
        self.sparsity = NumberSlider(
            0, 100, " %", "Sets weak values to zero, which shortens the filters (SEP-TD-SP)."
        )
        self.method = Choice(
            _METHODS,
            lambda method: self._tune(method=method),
            "The first two are the thesis's SEP-TD, and the last is its SEP-COMB.",
        )
        self.emphasis = {
            name: NumberSlider(0, 100, " %", "This factor's share of the sparsity penalty")
            for name in ("z", "y", "x", "Mixing")
        }
        rows = form({"Method": self.method, **self.emphasis})
        self._advanced_rows = cast(QFormLayout, rows.layout())
        self._advanced_rows.insertRow(1, label("Where sparsity acts", "hint"))
        self.advanced = Fold("Advanced", rows)
        heading = label("Detail (rank)", "heading")
        self.arrange(
            label("Filters pick out the shapes and textures that tell your classes apart.", "hint"),
            self.purpose,
            self.about,
            self.layer,
            row(self.load, self.save),
            self.learning,
            row(heading, self.suggest, stretch=heading),
            self.rank,
            label("Sparsity", "heading"),
            self.sparsity,
            self.outcome,
            self.advanced,
            self.finder,
            self.unused,
        )

    @property
    def _steps(self) -> tuple[float, ...]:
        document = self.state.document
        return (
            feature_steps(document.image, self.state.segmentation.settings)
            if document
            else (1.0, 1.0)
        )

    @property
    def bank(self) -> Bank | DeepBank:
        state = self.state
        if state.denoising.tunes_dictionary:
            return (
                state.denoising.settings.dictionary
                or state.denoising.dictionary
                or dct_dictionary()
            )
        return state.segmentation.settings.bank_for(self._steps)

    @property
    def _settings(self) -> SeparateSettings:
        if self.state.denoising.tunes_dictionary and not isinstance(bank := self.bank, DeepBank):
            return separation_of(bank, self.state.denoising.settings)
        return self.state.segmentation.settings.separation

    def _refresh(self) -> None:
        if self.state.step is not self.step:
            self._select(None)
            self.analysis.stop_score_by_rank()
            return
        bank, settings, segments = (
            self.bank,
            self._settings,
            not self.state.denoising.tunes_dictionary,
        )
        self.purpose.show_value(not segments)
        self.purpose.setEnabled(not self.jobs.active("learn"))
        for widget in (self.learning, self.finder):
            widget.setVisible(segments)
        layers = bank.layers if isinstance(bank, DeepBank) else ()
        self.advanced.setVisible(segments and not layers)
        self.layer.setVisible(bool(layers))
        shown = self.layer.value
        self.layer.set_options(
            {_layer_title(index, own): index for index, own in enumerate(layers)}
        )
        self.layer.show_value(shown)
        self.views.show_deep(bool(layers))
        self.views.plot_tabs.setTabEnabled(
            self.views.plot_tabs.indexOf(self.views.score_plot), segments
        )
        name = getattr(bank, "name", "Separable bank")
        filters = f"{bank.shape[0]} filters of {describe_shape(bank.size)}"
        self.about.setText(f"{name}: {f'{len(layers)} layers' if layers else filters}")
        self._show_use()
        self.rank.set_range(1, curve_ranks(bank), highest_rank(bank))
        self.rank.show_value(settings.rank_for(bank))
        self.sparsity.show_value(round(100 * settings.sparsity))
        if not isinstance(bank, DeepBank):
            self._show_advanced(bank, settings)
        if not self.jobs.active("learn"):
            self.analysis.show(bank, settings, self.layer.value if layers else 0)
            if self.views.plot_tabs.currentWidget() is self.views.score_plot:
                self.analysis.show_score_by_rank(self.state, bank)

    def _show_use(self) -> None:
        segmentation = self.state.segmentation
        model, deep = segmentation.model, isinstance(self.bank, DeepBank)
        unused = (
            deep and model and not (model.record.deep or model.refined or segmentation.loaded_model)
        )
        show_text(self.unused, _UNUSED * bool(unused))

    def _show_advanced(self, bank: Bank, settings: SeparateSettings) -> None:
        self.method.show_value(settings.method)
        weights = (1.0, *settings.emphasis_for(bank))[-4:]
        for slider, weight in zip(self.emphasis.values(), weights, strict=True):
            slider.show_value(round(100 * weight))
        self._advanced_rows.setRowVisible(self.emphasis["z"], len(bank.size) == 3)

    def _tune(self, **changes: Any) -> None:
        if self.state.denoising.tunes_dictionary:
            self.state.set_denoising(**changes)
        else:
            self.state.segmentation.configure(
                separation=dataclasses.replace(self._settings, **changes)
            )

    def _set_emphasis(self) -> None:
        weights = tuple(slider.value / 100 for slider in self.emphasis.values())
        if any(weights[1:]):
            self._tune(emphasis=weights)

    def _use(self, bank: Bank | DeepBank | None) -> None:
        self._select(None)
        if not self.state.denoising.tunes_dictionary:
            self.state.segmentation.use_bank(bank)
            return
        try:
            if isinstance(bank, DeepBank):
                raise SepviewerError("A deep bank cannot be a dictionary for denoising.")
            self.state.set_denoising(dictionary=bank, rank=None, sparsity=0.0)
        except SepviewerError as error:
            self.jobs.failed.emit(error)

    def _show_report(self, report: BankReport, final: bool) -> None:
        self.report, separable = report, report.separable
        self.views.show_report(report, self._settings.rank_for(self.bank), self._settings.sparsity)
        left = int(separable.weights.any(axis=0).sum())
        text = f"Filters' error {separable.error:.1%}; "
        text += f"{separable.zeros:.0%} are zeros."
        self.outcome.setText(text + f" {left} filters are left." * (left < separable.rank))
        if final:
            self._select(self._choice)

    def _select(self, choice: tuple[int, bool] | None) -> None:
        report = self.report
        counts = (len(report.bank), report.separable.rank) if report else (0, 0)
        self._choice = choice if choice and choice[0] < counts[choice[1]] else None
        self.views.select(self._choice)
        if report and self._choice:
            self.inspector.inspect(report, *self._choice)
        else:
            self.inspector.dismiss()

    def _begin_learning(self) -> None:
        self.analysis.stop()
        self.purpose.setEnabled(False)
        self.report = None
        self._select(None)
        self.views.learning.clear_curves()
        self.views.show_learning(True)

    def _show_step(self, gallery: Montage, objectives: dict[int, float]) -> None:
        self.views.galleries["Original"].show_montage(gallery)
        self.views.learning.show_curve("Left unexplained", [*objectives], [*objectives.values()])

    def _end_learning(self, bank: Bank | None) -> None:
        self.views.show_learning(False)
        if bank:
            self.state.segmentation.use_bank(bank)
        self._refresh()

    def _generate(self, kind: str) -> None:
        size = library.filter_size(13, self._steps) if len(self._steps) == 3 else None
        size = None if kind == "leung-malik" else size
        size = self.bank.size if self.state.denoising.tunes_dictionary else size
        self.jobs.submit("bank", lambda _: library.generate_bank(kind, size), self._use)

    def _import(self) -> None:
        path = dialogs.choose_file(self, "Load a bank", dialogs.file_kind("Banks", *SUFFIXES))
        if path is None:
            return

        def work(job: Job) -> Bank | DeepBank | list[tuple[str, str]]:
            try:
                return library.read_bank(path)
            except AmbiguousBank:
                return library.bank_readings(path)

        def done(imported: Bank | DeepBank | list[tuple[str, str]]) -> None:
            if isinstance(imported, list):
                chooser = BankChooser(self, self.state, self.jobs, path, imported)
                chooser.chosen.connect(self._use)
                chooser.open()
            else:
                self._use(imported)

        self.jobs.submit("bank", work, done, label="Reading the bank")

    def _export_bank(self) -> None:
        if isinstance(bank := self.bank, DeepBank):
            self._export("bank", {".npz": _FORMATS[".npz"]}, lambda: bank)
        else:
            self._export("bank", _FORMATS, partial(as_dense, bank))

    def _export_separable(self) -> None:
        make = partial(separate_cached, self.bank, self._settings)
        self._export("separable_bank", {".npz": _FORMATS[".npz"]}, make)

    def _export(self, stem: str, kinds: dict[str, str], make: Callable[[], Any]) -> None:
        if (path := dialogs.choose_target(self, "Save the filters", stem, kinds)) is not None:
            save_in_background(
                self.state, self.jobs, path, lambda _: library.write_bank(path, make())
            )


def _layer_title(index: int, layer: BankLayer) -> str:
    size = ("full", "half", "1/4", "1/8", "1/16")[layer.level]
    return f"Layer {index + 1}: {len(layer)} filters, at {size} size"
