"""The exceptions, one for each kind of the core's errors."""


class Error(RuntimeError):
    """A failure that the library found. One of a call ends the job on all ranks."""

    __module__ = "fabcoll"

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank
        """The rank that the error is about, numbered as in the whole job."""


class ArgumentError(Error):
    """This rank's arguments do not fit together."""

    __module__ = "fabcoll"


class ConfigError(Error):
    """A setting is wrong, or the ranks' settings conflict."""

    __module__ = "fabcoll"


class StartupError(Error):
    """The ranks could not find each other."""

    __module__ = "fabcoll"


class FabricError(Error):
    """libfabric is missing, or reported a failure."""

    __module__ = "fabcoll"


class ResourceError(Error):
    """The operating system refused a resource, or this rank ended the job."""

    __module__ = "fabcoll"


class PeerFailedError(Error):
    """Another rank died, became unreachable or failed."""

    __module__ = "fabcoll"


class MismatchError(Error):
    """Ranks made different calls."""

    __module__ = "fabcoll"


class StallError(Error):
    """A call made no progress for as long as FABCOLL_TIMEOUT allows."""

    __module__ = "fabcoll"
