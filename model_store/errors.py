"""Faults that the user can mend. Each becomes one line on a terminal, or a 4xx answer."""


class InputError(Exception):
    """The message names the cause and, where there is one, the fix."""

    exit_code = 1

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
