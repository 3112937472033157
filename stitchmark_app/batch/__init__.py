"""Run one `Task` over files, folders or a list of files."""

from stitchmark_app.batch.report import exit_code
from stitchmark_app.batch.running import Inputs, run
from stitchmark_app.batch.task import Outcome, Progress, Task

__all__ = ["Inputs", "Outcome", "Progress", "Task", "exit_code", "run"]
