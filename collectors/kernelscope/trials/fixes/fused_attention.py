"""Replaces hand-written attention by scaled_dot_product_attention, in the graphs that torch.compile's tracer finds.

By itself it compiles nothing: the rest of each graph runs the same operators as before.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch
from torch.fx import GraphModule, Node

from kernelscope.trials.fixes import NotApplicable
from kernelscope.trials.fixes.step import tensors_in
from kernelscope.trials.fixes.torch_compile import for_model

__all__ = ["confirm", "for_model", "fuse_attention"]

CASTS = {"to", "type", "type_as", "float", "half", "bfloat16", "contiguous"}
ALIASES = {"iadd": "add", "imul": "mul", "itruediv": "div", "truediv": "div", "bmm": "matmul"}
MASKED = -1e4  # a score this low stands for minus infinity
NOT_FOUND = "The model has no hand-written softmax(QKᵀ)V whose weights are used only there."

_fused: WeakSet[torch.nn.Module] = WeakSet()  # the models in which attention was replaced


def fuse_attention(model: torch.nn.Module, inductor: bool = True) -> Callable[..., Any]:
    """Returns a backend for `torch.compile`. It then hands each graph to Inductor, unless `inductor` is False."""

    def backend(module: GraphModule, examples: list[Any], mode: str | None = None) -> Any:
        owned = [each for layer in model.modules() for each in tensors_in(vars(layer))]
        constants, nodes = {id(each) for each in owned if not each.requires_grad}, list(module.graph.nodes)
        placeholders = zip((node for node in nodes if node.op == "placeholder"), examples, strict=True)
        known = {node: value for node, value in placeholders if id(value) in constants}
        for node in nodes:  # so that each later reader of a changed tensor names the change
            if _is_in_place(node) and _name(node) != "setitem" and _is_tensor(changed := node.args[0]):
                changed.replace_all_uses_with(node, lambda user: user > node)  # noqa: B023
        if [node for node in nodes if _name(node) == "softmax" and _fuse(node, known)]:
            _fused.add(model)
        module.recompile()
        if not inductor:
            return module.forward
        return torch._inductor.compile(module, examples, torch._inductor.list_mode_options(mode or "default"))

    return backend


def confirm(models: list[torch.nn.Module]) -> None:
    if not any(model in _fused for model in models):
        raise NotApplicable(NOT_FOUND)


def attend(q: Any, keys: Any, v: Any, edits: list[tuple[str, Any, Any]], dropout: float, is_causal: bool) -> Any:
    """softmax(q @ keys, with each edit) @ v. Every edit is affine, so together they are one scale and one bias."""
    scale, bias = 1.0, None
    for action, operand, fill in edits:
        if action in ("mul", "div"):
            factor = operand if action == "mul" else 1 / operand
            q, scale = (q * factor, scale) if isinstance(factor, torch.Tensor) else (q, scale * factor)
            bias = None if bias is None else bias * factor
        elif action == "add":
            bias = operand if bias is None else bias + operand
        else:
            bias = torch.where(operand if action == "masked_fill" else ~operand, fill, 0.0 if bias is None else bias)
    # The fused kernels take four dimensions, one type, whole heads and dense rows.
    parts = [q, keys.transpose(-2, -1), v]
    batch = torch.broadcast_shapes(*(each.shape[:-2] for each in [*parts, *tensors_in(bias)]))
    parts = [each.to(v.dtype).expand(*batch, -1, -1)[(None,) * (2 - len(batch))] for each in parts]
    q, k, v = (each if each.stride(-1) == 1 else each.contiguous() for each in parts)
    if bias is not None:
        bias = bias.to(v.dtype).expand(*bias.shape[:-1], k.shape[-2])[(None,) * (4 - max(bias.dim(), 1))].contiguous()
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, bias, dropout, is_causal, scale=scale)
    return out[(0,) * (2 - len(batch))]


def _fuse(softmax: Node, known: dict[Node, Any]) -> bool:
    last, dropout, chain = softmax, 0.0, [softmax]
    if _argument(softmax, 1, "dim") not in (-1, _example(softmax).dim() - 1):
        return False
    while len(last.users) == 1 and _name(user := next(iter(last.users))) in (*CASTS, "dropout"):
        if user.args[0] is not last or (_name(user) == "dropout" and len(user.all_input_nodes) > 1):
            return False
        if _name(user) == "dropout" and _argument(user, 2, "training", user.kwargs.get("train", True)):
            dropout = 1 - (1 - dropout) * (1 - _argument(user, 1, "p", 0.5))
        chain.insert(0, last := user)
    if len(last.users) != 1 or not (second := _product(end := next(iter(last.users)), last)):
        return False
    scores, edits = _argument(softmax, 0, "input"), list[Any]()
    while len(scores.users) == 1 and (undone := _undo(scores)):
        chain.append(scores)
        scores, edits = undone[0], undone[1] + edits
    if len(scores.users) != 1 or not (first := _product(scores, None)):
        return False

    masks = [edit for edit in edits if edit[0] not in ("mul", "div")]
    if is_causal := _is_causal(masks, _example(softmax).shape[-2:], known):
        edits = [edit for edit in edits if edit not in masks]
    graph = softmax.graph
    with graph.inserting_before(end):
        q, keys, v = (_permuted(graph, *each) for each in (first[0], first[1], second[1]))
        out = _permuted(graph, graph.call_function(attend, (q, keys, v, edits, dropout, is_causal)), second[2])
        out = graph.call_method("to", (out, _example(end).dtype))
        if any(_name(user) not in ("transpose", "permute", "reshape") for user in end.users):
            out = graph.call_method("contiguous", (out,))  # as the product was
    out.meta["example_value"] = _example(end)
    end.replace_all_uses_with(out)
    for node in (end, *chain, scores):
        graph.erase_node(node)
    return True


def _product(node: Node, weights: Node | None) -> tuple[Any, Any, str | None] | None:
    """Returns a GEMM's two operands, and the permutations that make it a matmul. `weights` must be the left one."""
    if _name(node) == "matmul" and len(node.args) == 2 and all(_example(each).dim() > 1 for each in node.args):
        return ((node.args[0], None), (node.args[1], None), None) if weights in (None, node.args[0]) else None
    if _name(node) != "einsum" or not isinstance(node.args[0], str):
        return None
    operands = node.args[1] if isinstance(node.args[1], list | tuple) else node.args[1:]
    *terms, out = node.args[0].replace(" ", "").replace("...", ".").replace("->", ",").split(",")
    if len(terms) != 2 or len(operands) != 2:
        return None
    (a, left), (b, right) = sorted(zip(terms, operands, strict=True), key=lambda pair: pair[1] is not weights)
    rows, columns, inner = ("".join(each) for each in ({*a} - {*b}, {*b} - {*a}, {*a, *b} - {*out}))
    batch = (a if weights else out)[:-2]
    if not weights and out.endswith(columns + rows):
        a, left, rows, b, right, columns = b, right, columns, a, left, rows
    is_plain = (a if weights else out) == batch + rows + (inner if weights else columns) and inner in a and inner in b
    if not is_plain or {len(rows), len(columns), len(inner)} != {1} or "." in rows + columns + inner:
        return None
    return (
        (left, f"{a}->{batch}{rows}{inner}"),
        (right, f"{b}->{batch}{inner}{columns}"),
        f"{batch}{rows}{columns}->{out}",
    )


def _undo(node: Node) -> tuple[Node, list[tuple[str, Any, Any]]] | None:
    """Returns the scores before this operation, and the edit that it makes."""
    name = _name(node)
    if name in CASTS:
        return node.args[0], []
    if name == "masked_fill" and _is_masking(fill := _argument(node, 2, "value")):
        return node.args[0], [(name, _argument(node, 1, "mask"), fill)]
    if name == "where" and len(node.args) == 3:
        condition, kept, fill = (node.args[1], node.args[0], node.args[2]) if node.op == "call_method" else node.args
        action, kept, fill = ("keep", kept, fill) if _is_masking(fill) else ("masked_fill", fill, kept)
        return (kept, [(action, condition, fill)]) if _is_masking(fill) and _is_tensor(kept) else None
    if name in ("add", "mul", "div") and len(node.args) == 2 and not node.kwargs:
        for scores, other in (node.args, node.args[::-1])[: 1 if name == "div" else 2]:
            is_by_row = not _is_tensor(other) or _example(other).shape[-1:] in ((), (1,))
            if (_is_tensor(other) if name == "add" else is_by_row) and _comes_from_product(scores):
                return scores, [(name, other, None)]
    return None


def _comes_from_product(node: Any) -> bool:
    if not _is_tensor(node) or len(node.users) != 1:
        return False
    return _comes_from_product(undone[0]) if (undone := _undo(node)) else bool(_product(node, None))


def _is_masking(fill: Any) -> bool:
    value = _constant(fill, {})
    return value is not None and torch.as_tensor(value).numel() == 1 and float(value) <= 0.99 * MASKED


def _is_causal(masks: list[tuple[str, Any, Any]], shape: Any, known: dict[Node, Any]) -> bool:
    """Returns whether the one mask is a constant triangle, which the fastest kernels skip without reading."""
    if len(masks) != 1 or (mask := _constant(masks[0][1], known)) is None:
        return False
    if mask.shape[-2:] != shape or mask.numel() != shape.numel():
        return False
    future = torch.ones(shape, dtype=torch.bool, device=mask.device).triu(1)
    if masks[0][0] == "add":
        return bool(torch.where(future, mask <= 0.99 * MASKED, mask == 0).all())
    return bool((mask == (future if masks[0][0] == "masked_fill" else ~future)).all())


def _constant(target: Any, known: dict[Node, Any]) -> Any:
    """Returns the node's value, if no input of the model can change that, and else None."""
    if not isinstance(target, Node):
        return target
    needed, nodes = {target}, list(target.graph.nodes)
    for node in reversed(nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    changes = [node for node in nodes if node not in needed and _is_in_place(node) and _is_tensor(node.args[0])]
    changed = {_example(node.args[0]).untyped_storage()._cdata for node in changes}
    if any(node.op == "placeholder" and node not in known for node in needed):
        return None
    if any(_example(node).untyped_storage()._cdata in changed for node in needed if _is_tensor(node)):
        return None
    values = torch.fx.Interpreter(target.graph.owning_module)
    values.env = {node: value.clone() for node, value in known.items() if node in needed}
    for node in (node for node in nodes if node in needed and node not in known):
        values.env[node] = values.run_node(node)
    return values.env[target]


def _permuted(graph: torch.fx.Graph, node: Node, equation: str | None) -> Node:
    return graph.call_function(torch.einsum, (equation.replace(".", "..."), node)) if equation else node


def _name(node: Node) -> str:
    name = str(getattr(node.target, "__name__", node.target)).rstrip("_") if node.op.startswith("call") else ""
    return ALIASES.get(name, name)


def _is_in_place(node: Node) -> bool:
    name = str(getattr(node.target, "__name__", node.target)) if node.op.startswith("call") and node.args else ""
    if getattr(node.target, "__module__", "") == "_operator":
        return name in ("iadd", "isub", "imul", "itruediv", "iand", "ior", "ixor", "setitem")
    return name.endswith("_") and not name.startswith("_")


def _argument(node: Node, position: int, keyword: str, default: Any = None) -> Any:
    return node.args[position] if position < len(node.args) else node.kwargs.get(keyword, default)


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _is_tensor(node: Any) -> bool:
    return isinstance(node, Node) and isinstance(_example(node), torch.Tensor)
