"""Faster ways to what the plain layers compute. Each is tested against the plain way.

A layer hands over with one of the calls below, and the conditions for taking a faster way are all in here.
"""

from padless.torch.fast.dropout import add_dropped
from padless.torch.fast.masked_attention import attend_on_cpu
from padless.torch.fast.onednn import linear
from padless.torch.fast.packed_attention import attend_packed
from padless.torch.fast.unpadding import pack

__all__ = ["add_dropped", "attend_on_cpu", "attend_packed", "linear", "pack"]
