"""Errors of the command itself. Like the library's, they are printed as one line."""

import contextlib
from collections.abc import Iterator


class Failure(Exception):
    pass


@contextlib.contextmanager
def concerning(subject: str, verb: str = "read") -> Iterator[None]:
    """Turn what goes wrong with a file into a Failure that names it."""
    try:
        yield
    except Failure as error:
        raise Failure(f"{subject}: {error}") from error
    except ModuleNotFoundError as error:
        package = str(error.name).split(".")[0].replace("PIL", "pillow")
        raise Failure(f"{subject}: it needs {package}; pip install 'tilewise[files]'") from error
    except (MemoryError, BrokenPipeError):
        raise
    except Exception as error:  # Each library has its own idea of what to raise for a bad file.
        cause = getattr(error, "strerror", None)
        if cause or verb != "read":
            raise Failure(f"{subject}: cannot {verb} it: {cause or error}") from error
        raise Failure(f"{subject}: the file is truncated or damaged: {error}") from error
