"""The status bar: what is running, how far it is, Cancel, and what is under the pointer."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar, QToolButton

from sepviewer.gui.base.controls import label, row
from sepviewer.gui.base.jobs import JobRunner

_QUIET_MS = 250  # jobs shorter than this would only make the bar flicker


class StatusBar(QStatusBar):
    def __init__(self, jobs: JobRunner, compact: bool = False) -> None:
        """Build the bar. A `compact` one fits a dock, and leaves the read-outs to napari."""
        super().__init__(sizeGripEnabled=False)
        self._jobs = jobs
        self._activity, self.message = label(wrap=False), label()
        self.position = label(role="hint", wrap=False)
        self.position.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.position.setMinimumWidth(360)
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedSize(50 if compact else 160, 10)
        self.cancel = QToolButton()
        self.cancel.setText("Cancel")
        self.cancel.clicked.connect(self._stop)
        self._running = row(self._activity, self._bar, self.cancel)
        self._running.hide()
        self.message.setWordWrap(False)
        self.setFixedHeight(self.cancel.sizeHint().height() + 8)
        self.setContentsMargins(8, 0, 8, 0)
        self.addWidget(self._running)
        self.addWidget(self.message, 1)
        self.addPermanentWidget(self.position)
        self.device = label(role="hint", wrap=False)
        self.device.setIndent(16)
        self.device.setAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        self.device.setToolTip("Where the model runs")
        self.addPermanentWidget(self.device)
        for widget in (self.position, self.device):
            widget.setHidden(compact)
        self._delay = QTimer(self, singleShot=True, interval=_QUIET_MS)
        self._delay.timeout.connect(self._show_progress)
        self._fade = QTimer(self, singleShot=True, interval=15_000)
        self._fade.timeout.connect(self.message.clear)
        jobs.changed.connect(self._refresh)

    def announce(self, text: str) -> None:
        self.message.setText(text)
        self._fade.start()

    def _refresh(self) -> None:
        if self._jobs.labelled:
            if not self._delay.isActive():
                self._delay.start()
        else:
            self._delay.stop()
            self._running.hide()

    def _show_progress(self) -> None:
        """Update the bar on a timer, since a progress bar repaints the window at once, and workers
        wait for it.
        """
        for job in self._jobs.labelled[:1]:
            self._activity.setText(f"{job.label}…")
            self._bar.setMaximum(100 if job.fraction else 0)
            self._bar.setValue(round(100 * job.fraction))
            self._running.show()

    def _stop(self) -> None:
        for job in self._jobs.labelled[:1]:
            self._jobs.stop(job)
