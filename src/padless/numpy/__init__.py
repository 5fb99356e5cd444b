"""The back end that runs models on a CPU: the same wiring, over a checkpoint's arrays and the kernels."""

from padless.numpy.models import Network, from_checkpoint

__all__ = ["Network", "from_checkpoint"]
