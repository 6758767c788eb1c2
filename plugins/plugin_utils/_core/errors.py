"""The ways in which the controller refuses, or gives up."""

from __future__ import annotations


class Invalid(Exception):
    """One line for each thing that is wrong."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = list(problems)


class StepFailed(Exception):
    """The message gives the cause."""


class HostSilent(StepFailed):
    """The host could not be reached."""
