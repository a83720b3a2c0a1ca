"""Keeps the denoising preview, and the dictionary on show, in step with the view and settings."""

from sepviewer.data.bank import FilterBank
from sepviewer.data.errors import Cancelled, SepviewerError
from sepviewer.denoising.denoiser import Denoiser
from sepviewer.denoising.preview import LivePreview
from sepviewer.gui.base.document import Preview
from sepviewer.gui.base.jobs import Job, JobRunner
from sepviewer.gui.base.workspace import Workspace


class LiveDenoising:
    def __init__(self, state: Workspace, jobs: JobRunner) -> None:
        self._state, self._jobs = state, jobs
        self._preview: LivePreview | None = None
        self._request: object = None
        for signal in (
            state.events.step,
            state.canvas.events.view,
            state.canvas.events.visible,
            state.denoising.events.settings,
            state.denoising.events.channel,
            state.denoising.events.tunes_dictionary,
        ):
            signal.connect(self._refresh)

    def _refresh(self) -> None:
        state, view, document = self._state, self._state.canvas.view, self._state.document
        if not (state.shows_denoising and view and document and view.image is document.image):
            self._jobs.cancel("denoise")
            self._request = self._preview = state.denoising.preview = None
            if document is None:
                state.denoising.denoiser = state.denoising.dictionary = None
            return
        channel, visible = (
            min(state.denoising.channel, len(document.displays) - 1),
            state.canvas.visible,
        )
        if (request := (view, visible, state.denoising.settings, channel)) == self._request:
            return
        self._request, denoiser = request, state.denoising.denoiser
        if not (
            denoiser
            and (denoiser.image, denoiser.settings) == (view.image, state.denoising.settings)
        ):
            try:
                denoiser = state.denoising.denoiser = Denoiser(
                    view.image, state.denoising.settings, None, denoiser
                )
            except SepviewerError as error:
                self._jobs.cancel("denoise")
                state.denoising.denoiser = None
                self._fail(error)
                return
        if not (self._preview and (self._preview.denoiser, self._preview.view) == (denoiser, view)):
            self._preview = LivePreview(denoiser, view, len(document.displays))
        preview, channel_model, names = (
            self._preview,
            denoiser.channel_model(view.frame, channel),
            document.displays,
        )

        def work(job: Job) -> tuple[FilterBank | None, str]:
            covered = preview.render(visible, job.publish, job.progress)
            learns = denoiser.settings.dictionary is None
            lines = [
                f"{look.name}: " * (len(names) > 1)
                + str(denoiser.channel_model(view.frame, c).noise)
                for c, look in enumerate(names)
            ]
            lines = [f"{line[0].upper()}{line[1:]}." for line in lines]
            lines += ["The preview covers this view's middle. Zoom in to see more."] * (not covered)
            return channel_model.dictionary(None, job.progress) if learns else None, "\n".join(
                lines
            )

        def done(outcome: tuple[FilterBank | None, str]) -> None:
            state.denoising.dictionary, state.denoising.advice = outcome

        self._jobs.submit(
            "denoise",
            work,
            done,
            label="Denoising the view",
            preview=lambda picture: setattr(state.denoising, "preview", Preview(view, picture)),
            failed=self._fail,
        )

    def _fail(self, error: Exception) -> None:
        state, self._request = self._state, None
        if not isinstance(error, Cancelled):
            state.denoising.preview, state.denoising.advice = None, str(error)
            if not isinstance(error, SepviewerError):
                self._jobs.failed.emit(error)
