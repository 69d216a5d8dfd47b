"""The error for bad input."""


class InvalidError(ValueError):
    """Names the field at fault and the cause."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.field = field
        self.cause = cause

    def under(self, parent: str) -> "InvalidError":
        """The same error, seen from the enclosing object."""
        separator = "." if self.field and not self.field.startswith("[") else ""
        return InvalidError(f"{parent}{separator}{self.field}", self.cause)


def quote(value: object, limit: int = 80) -> str:
    """A user's value, short and with control characters escaped, for an error message."""
    try:
        text = ascii(value)
    except (ValueError, RecursionError):  # Too many digits, or too deep.
        return f"a huge {type(value).__name__}"
    return text if len(text) <= limit else f"{text[:limit]}..."


def quote_key(key: object) -> str:
    """The same as part of a field's path."""
    return quote(key).strip("'")
