"""The one exception that reaches a user as a message."""


class FlowweirError(Exception):
    """Something the user can fix. The command line prints it without a traceback."""


def printable(text: str) -> str:
    """Escape control characters, so that text from a record cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
