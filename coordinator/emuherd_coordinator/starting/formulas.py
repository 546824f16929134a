"""The arithmetic in a YAML's `lambda`, worked out without running any of it as Python."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS = {"exp": math.exp, "log": math.log, "log10": math.log10, "sqrt": math.sqrt}
_MAX_LENGTH = 500


class FormulaError(ValueError):
    """A formula that is not plain arithmetic, or has no value."""


@dataclass(frozen=True)
class Formula:
    """A `lambda` of numbers, its arguments, the arithmetic operators and a few functions."""

    arguments: tuple[str, ...]
    body: ast.expr

    @classmethod
    def parse(cls, text: str) -> "Formula":
        try:
            tree = ast.parse(text.strip()[:_MAX_LENGTH], mode="eval").body
        except (SyntaxError, ValueError):
            raise FormulaError from None
        if not isinstance(tree, ast.Lambda) or len(text) > _MAX_LENGTH:
            raise FormulaError
        return cls(tuple(argument.arg for argument in tree.args.args), tree.body)

    def __call__(self, values: Sequence[float]) -> float:
        """The formula's value, from those of its arguments in their order."""
        try:
            return _evaluate(self.body, dict(zip(self.arguments, values, strict=True)))
        except (ArithmeticError, ValueError, KeyError):
            raise FormulaError from None


def _evaluate(node: ast.expr, values: Mapping[str, float]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return values[name]
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](_evaluate(operand, values))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left, values), _evaluate(right, values))
        case ast.Call(
            func=ast.Attribute(attr=name) | ast.Name(id=name), args=[argument], keywords=[]
        ):
            return _FUNCTIONS[name](_evaluate(argument, values))
    raise FormulaError
