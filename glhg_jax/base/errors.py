"""The one error type that commands print as a single line."""


class UserError(Exception):
    """A mistake in the input or the set-up. The message names the cause and never quotes a conversation."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
