"""The exception that the command line and the node report without a traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The signal handler imports this module, and pydantic is slow to import.
    from pydantic import ValidationError


class InputError(Exception):
    """Invalid input. The message is one line with the cause and the remedy."""


def format_validation_error(error: "ValidationError") -> str:
    """Format the first error in `error` as one line: its dotted key path and its message."""
    details = error.errors()[0]
    key_path = ".".join(str(key) for key in details["loc"])
    message = details["msg"].removeprefix("Value error, ")
    return f"{key_path}: {message}" if key_path else message
