"""Arithmetic with operators on the numbers for which WGSL has no type.

In a shader, a type's suffix and a Python expression in backticks stand for calls of that type's
functions: f64`a * b + 1` is `add_f64(mul_f64(a, b), vec2(0x0u, 0x3FF00000u))`. The rules are in
docs/architecture.md, under "Writing for every float".
"""

from __future__ import annotations

import ast
import functools
import math
import operator
import re
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any

VALUE_TYPES = {
    "f32": "f32",
    "f64": "vec2<u32>",
    "c64": "vec2<u32>",
    "c128": "vec4<u32>",
    "ext": "vec4<u32>",
}
EXT_BIAS = 2**30  # As in shaders/lib/extended.wgsl.

_PARTS = {"f32": "f32", "f64": "f64", "c64": "f32", "c128": "f64", "ext": "f64"}
_COMPLEX = {"f32": "c64", "f64": "c128"}
# The letter that ends a generic function's name, and the types that it stands for.
GENERIC = {"T": ("f32", "f64"), "C": ("c64", "c128"), "N": ("f32", "f64", "c64", "c128")}

_FORMULA = re.compile(rf"\b({'|'.join(VALUE_TYPES)})`([^`]*)`")
_LETTER = re.compile(r"(_)?(?(1)|\b)([TCN])\b(`)?")
_RAW = re.compile(r"\{([^{}]*)\}")
_OPERATORS: dict[type, tuple[str, str, Callable[..., Any]]] = {
    ast.Add: ("add", "+", operator.add),
    ast.Sub: ("sub", "-", operator.sub),
    ast.Mult: ("mul", "*", operator.mul),
    ast.Div: ("div", "/", operator.truediv),
    ast.Pow: ("pow", "", operator.pow),
}
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Eq: "eq", ast.NotEq: "ne"}
_MIRRORED = {ast.Gt: "lt", ast.GtE: "le"}
_NAMED = {
    "pi": Fraction("3.14159265358979323846264338327950288"),
    "ln2": Fraction("0.69314718055994530941723212145817657"),
    "ln10": Fraction("2.30258509299404568401799145468436421"),
}
_LIMITS = {
    "f32": {"eps": Fraction(1, 2**23), "tiny": Fraction(1, 2**126)},
    "f64": {"eps": Fraction(1, 2**52), "tiny": Fraction(1, 2**1022)},
}
_NOT_FINITE = {"inf": "infinity", "nan": "not_a_number"}

_Term = Fraction | str  # A constant stays exact until it meets a variable.


def specialised(code: str, number: str) -> str:
    """With `N` as the type `number`, and `T` and `C` as the real and complex types of its width."""
    suffixes = {"N": number, "T": _PARTS[number], "C": _COMPLEX[_PARTS[number]]}

    def replacement(match: re.Match[str]) -> str:
        before, suffix, after = match[1] or "", suffixes[match[2]], match[3] or ""
        return before + suffix + after if before or after else VALUE_TYPES[suffix]

    return _LETTER.sub(replacement, code)


def expanded(code: str, owner: str) -> str:
    """Plain WGSL. Any function that this has to add has a name that starts with `owner`."""
    writer = _Writer(owner)
    return "\n".join([_FORMULA.sub(writer.formula, code), *writer.functions])


def _literal(number: Fraction, suffix: str) -> str:
    if suffix == "f32":
        return f"{float(number)!r}f"
    if suffix == "ext":
        exponent = math.frexp(number)[1]
        mantissa = round(abs(number) * Fraction(2) ** (64 - exponent))
        biased = EXT_BIAS + exponent if number else 0
        data = struct.pack("<QII", mantissa, biased, (number < 0) << 31)
    else:
        data = struct.pack("<f" if suffix == "c64" else "<d", number)
        data += bytes(len(data) * (suffix != "f64"))
    words = [f"0x{word:X}u" for (word,) in struct.iter_unpack("<I", data)]
    return f"vec{len(words)}({', '.join(words)})"


class _Writer:
    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.functions: list[str] = []
        self.source = ""
        self.raw: list[str] = []

    def formula(self, match: re.Match[str]) -> str:
        self.raw = _RAW.findall(match[2])
        places = iter(range(len(self.raw)))
        self.source = f"({_RAW.sub(lambda _: f'{{{next(places)}}}', match[2])})"
        return self.text(ast.parse(self.source, mode="eval").body, match[1])

    def text(self, node: ast.expr, suffix: str) -> str:
        return _written(self.term(node, suffix), suffix)

    def condition(self, node: ast.expr, suffix: str) -> str:
        """WGSL wants a comparison in parentheses before it meets a logical operator."""
        text = self.text(node, suffix)
        return f"({text})" if isinstance(node, ast.Set) else text

    def term(self, node: ast.expr, suffix: str) -> _Term:
        text = functools.partial(self.text, suffix=suffix)
        match node:
            case ast.Constant():  # From its digits, of which a Python float would keep too few.
                return Fraction(ast.get_source_segment(self.source, node) or "")
            case ast.Name(name) if name in _NOT_FINITE:
                return f"{_NOT_FINITE[name]}_{suffix}()"
            case ast.Name(name):
                return (_NAMED | _LIMITS[_PARTS[suffix]]).get(name, name)
            case ast.Set([ast.Constant(int(place))]):
                return self.raw[place]
            case ast.Attribute() | ast.Subscript():
                return _RAW.sub(lambda match: self.raw[int(match[1])], ast.unparse(node))
            case ast.UnaryOp(ast.USub(), operand):
                term = self.term(operand, suffix)
                return -term if isinstance(term, Fraction) else f"neg_{suffix}({term})"
            case ast.UnaryOp(ast.Not(), operand):
                return f"!{self.condition(operand, suffix)}"
            case ast.BinOp(left, how, right):
                return _arithmetic(how, self.term(left, suffix), self.term(right, suffix), suffix)
            case ast.BoolOp(how, values):
                parts = [self.condition(each, suffix) for each in values]
                return f"({(' & ' if isinstance(how, ast.And) else ' | ').join(parts)})"
            case ast.Compare(left, [how], [right]) if type(how) in _MIRRORED:
                return f"{_MIRRORED[type(how)]}_{suffix}({text(right)}, {text(left)})"
            case ast.Compare(left, [how], [right]):
                return f"{_COMPARISONS[type(how)]}_{suffix}({text(left)}, {text(right)})"
            case ast.IfExp(condition, yes, no):
                return f"select({text(no)}, {text(yes)}, {text(condition)})"
            case ast.Call(ast.Name("factorial"), [ast.Constant(int(count))]):
                return Fraction(math.factorial(count))
            case ast.Call(ast.Name("polynomial"), [x, *coefficients]):
                return f"{self.polynomial(list(map(text, coefficients)), suffix)}({text(x)})"
            case ast.Call(ast.Name(name), operands):
                if (own := name.rpartition("_")[2]) not in VALUE_TYPES:
                    name, own = f"{name}_{suffix}", suffix
                return f"{name}({', '.join(self.text(x, own) for x in operands)})"
        raise ValueError(f"a shader's formula cannot hold {ast.unparse(node)}")

    def polynomial(self, coefficients: list[str], suffix: str) -> str:
        """The name of a new function that follows Horner's rule.

        A driver inlines every call, and emulated arithmetic is long, so there the rule is a loop.
        Its coefficients move up through variables, as Mesa 22 compiles an indexed array slowly.
        """
        name, kind = f"{self.owner}_polynomial{len(self.functions)}", VALUE_TYPES[suffix]
        total, *rest = reversed(coefficients)
        lines = [f"var total = {total};"]
        if _PARTS[suffix] == "f32":
            lines += [f"total = {suffix}`total * x + {{{each}}}`;" for each in rest]
        else:
            lines += [f"var c{n} = {each};" for n, each in enumerate(rest)]
            lines.append(f"for (var step = 0u; step < emulated_steps({len(rest)}u); step++) {{")
            lines.append(f"    total = {suffix}`total * x + c0`;")
            lines += [f"    c{n} = c{n + 1};" for n in range(len(rest) - 1)] + ["}"]
        body = "\n    ".join([*lines, "return total;"])
        self.functions.append(expanded(f"fn {name}(x: {kind}) -> {kind} {{\n    {body}\n}}", name))
        return name


def _written(term: _Term, suffix: str) -> str:
    return _literal(term, suffix) if isinstance(term, Fraction) else term


def _arithmetic(how: ast.operator, left: _Term, right: _Term, suffix: str) -> _Term:
    name, sign, exactly = _OPERATORS[type(how)]
    if isinstance(left, Fraction) and isinstance(right, Fraction):
        return Fraction(exactly(left, right))
    a, b = _written(left, suffix), _written(right, suffix)
    return f"({a} {sign} {b})" if suffix == "f32" and sign else f"{name}_{suffix}({a}, {b})"
