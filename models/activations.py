"""The activations that a model's description can name."""

import ast

import torch
from torch import nn

from .values import shown

ACTIVATIONS = ("SiLU", "LeakyReLU", "ReLU", "ReLU6", "Hardswish", "Mish", "GELU", "ELU", "Sigmoid", "Identity")
MAX_TEXT_LENGTH = 200


def build_activation(text: object) -> nn.Module:
    """Build an activation from text such as `nn.LeakyReLU(0.1)`. Its arguments are parsed, and never run."""
    call = str(text).strip().removeprefix("torch.").removeprefix("nn.")
    name, _, arguments = call.partition("(")
    if name not in ACTIVATIONS or len(call) > MAX_TEXT_LENGTH:
        known = ", ".join(f"nn.{name}()" for name in ACTIVATIONS)
        raise ValueError(f"activation {shown(text)} is not one of {known}")

    try:
        positional, keywords = _parse_arguments(arguments or ")")
        activation = getattr(nn, name)(*positional, **keywords)
        if positional or keywords:
            activation(torch.zeros(1, device="cpu"))  # torch checks them only when it runs
    except (ValueError, SyntaxError, TypeError, RuntimeError, OverflowError):
        raise ValueError(f"activation {shown(text)} has arguments that nn.{name} does not take") from None
    if hasattr(activation, "inplace"):
        activation.inplace = True
    return activation


def _parse_arguments(text: str) -> tuple[list[object], dict[str, object]]:
    """Return the literal values in what follows a call's opening bracket."""
    call = ast.parse(f"f({text}", mode="eval").body
    if not isinstance(call, ast.Call):
        raise ValueError(text)
    positional = [ast.literal_eval(node) for node in call.args]
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return positional, keywords
