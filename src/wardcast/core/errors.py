"""The error type that is shown to a user as one message, with no traceback.

Code below the front ends never spells a command-line flag. It puts an `Option` in a template
string, and each front end writes that option in its own syntax:

    raise UserError(
        f"'{cell}' is ambiguous",
        code="ambiguous_date",
        setting="date_order",
        hint=t"set {Option('date_order', 'day-first')}",
    )
"""

import json
from collections.abc import Callable
from string.templatelib import Template, convert
from typing import NamedTuple


class Option(NamedTuple):
    """A setting, flag or argument by its Python name, optionally with a value to give it."""

    name: str
    value: object = None


type Message = str | Template
type OptionFormatter = Callable[[Option], str]


def format_setting(option: Option) -> str:
    """Write an option as a key of the settings file."""
    if option.value is None:
        return option.name
    return f"{option.name} = {json.dumps(option.value, default=str, ensure_ascii=False)}"


def format_message(message: Message, format_option: OptionFormatter = format_setting) -> str:
    """Render a message. Each `Option` in it, at any depth, goes through `format_option`."""
    if isinstance(message, str):
        return message
    parts = []
    for part in message:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part.value, Option):
            parts.append(format_option(part.value))
        elif isinstance(part.value, Template):
            parts.append(format_message(part.value, format_option))
        elif isinstance(part.value, WardcastError):
            parts.append(part.value.format_text(format_option))
        else:
            parts.append(format(convert(part.value, part.conversion), part.format_spec))
    return "".join(parts)


class WardcastError(Exception):
    """An expected error. Its subclasses differ only in how a run and a front end react to them.

    Args:
        message: What is wrong, with the value received.
        code: A stable identifier in snake case, for programs. Default: that of the class.
        setting: The setting or argument that decides the matter, if there is one.
        hint: What the user can do about it.
    """

    code = "error"

    def __init__(
        self,
        message: Message,
        *,
        code: str | None = None,
        setting: str | None = None,
        hint: Message | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.setting, self.hint = message, setting, hint
        self.code = code or self.code
        self._format_option: OptionFormatter = format_setting

    def __str__(self) -> str:
        return self.format_text(self._format_option)

    def format_text(self, format_option: OptionFormatter = format_setting) -> str:
        """Return the message and the hint, with options written by `format_option`."""
        parts = filter(None, (self.message, self.hint))
        return "; ".join(format_message(part, format_option) for part in parts)

    def set_formatter(self, format_option: OptionFormatter) -> None:
        """Choose how `str` writes options, for a front end that lets the error propagate."""
        self._format_option = format_option


class UserError(WardcastError):
    """A mistake in usage, settings or data. It has a `code`, a `setting` and a `hint`."""

    code = "invalid_input"


class SourceError(UserError):
    """A source that cannot be fetched or read. A run holds the source and continues."""

    code = "unreadable_source"


class RunError(WardcastError):
    """A run that failed, completely or partly, although its usage was correct."""

    code = "run_failed"


class PartlyPublishedError(RunError):
    """A run that held a source or failed a job, and published the rest."""

    code = "partly_published"
