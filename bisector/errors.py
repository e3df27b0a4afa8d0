"""The errors that users see. The text of each names the cause and, where there is one, the remedy."""


class BisectorError(Exception):
    pass


class InputError(BisectorError):
    """The question cannot be asked as it stands. Final: exit 2, HTTP 422."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class TooLargeError(InputError):
    """Input over a stated size limit: HTTP 413."""


class NotFoundError(InputError):
    """No such stored thing: HTTP 404."""


class ForbiddenError(InputError):
    """The token lacks a scope, or the thing is another's: HTTP 403."""


class TooManyError(InputError):
    """A token has as many unfinished bisections as it may: HTTP 429."""


class MachineError(BisectorError):
    """The machine or the index failed. Retryable, and never evidence about a release: exit 3, HTTP 503."""
