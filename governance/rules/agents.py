from dataclasses import dataclass


@dataclass(frozen=True)
class Agent:
    """How the Owner has set up a seat to be run."""

    name: str
    runtime: str | None
    command: tuple[str, ...] = ()
    model: str | None = None
    env: tuple[str, ...] = ()  # names of the server's variables to pass on
    endpoint: str | None = None
