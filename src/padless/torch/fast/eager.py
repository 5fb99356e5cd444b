"""When a faster way cannot be told from the plain one. PyTorch has only private calls for this."""

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as modules


def is_eager_on_cpu(x: Tensor) -> bool:
    """Whatever traces, transforms or watches a model gets the textbook operators."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and x.is_cpu
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and forward_ad._current_level < 0
    )


def has_only_our_parts(stack: nn.Module) -> bool:
    """False if a user's hook or part would see the tensors inside, and expect (batch, length, width)."""
    hooks_on_all = (
        modules._global_forward_hooks,
        modules._global_forward_pre_hooks,
        modules._global_backward_hooks,
        modules._global_backward_pre_hooks,
    )
    return not any(hooks_on_all) and all(_is_ours(part) for part in stack.modules() if part is not stack)


def _is_ours(part: nn.Module) -> bool:
    if part._forward_hooks or part._forward_pre_hooks or part._backward_hooks or part._backward_pre_hooks:
        return False
    if type(part) is nn.ModuleList:
        return True
    is_our_class = type(part).__module__.startswith("padless.")
    is_patched = "forward" in vars(part) or part.forward.__module__ != type(part).__module__
    return is_our_class and not is_patched
