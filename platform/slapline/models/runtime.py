"""Where a model's networks run."""

from dataclasses import dataclass

from slapline.models import network_server
from slapline.models.backends import Network
from slapline.models.bundle import Bundle


@dataclass(frozen=True, slots=True)
class Runtime:
    """A device, and the process that uses it."""

    device: str
    """Either "cpu" or "cuda"."""
    server: str | None = None
    """The address of a network server that runs the networks, or None to run them in this process."""

    def open(self, load: network_server.Loader, bundle: Bundle, name: str) -> Network:
        """The bundle's network of this name. `load` is called in the process that will run it."""
        if self.server is None:
            return load(bundle, name, self.device)
        return network_server.open_network(self.server, load, bundle, name, self.device)

    def for_matcher(self) -> "Runtime":
        """The matcher shares the model's network server. Without one it stays on the CPU."""
        return self if self.server else CPU


CPU = Runtime("cpu")
