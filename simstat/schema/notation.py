"""Translation of mathematical notation, such as `2πx²` or `|x|`, to Python syntax."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

_OPERATOR_SYMBOLS = str.maketrans(
    dict.fromkeys("−–", "-")
    | dict.fromkeys("·⋅∙×∗", "*")
    | {"÷": "/", "≤": "<=", "≥": ">="}
    | {subscript: str(digit) for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_FROM_SUPERSCRIPT = str.maketrans(_SUPERSCRIPTS, "0123456789-+")
_NUMBER = r"(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?"
_NAME = r"π|[^\W\dπ][^\Wπ]*"
_TOKEN = re.compile(rf"\s*(?:(?P<number>{_NUMBER})|(?P<name>{_NAME})|\S)")
_ROOT_OF_ATOM = re.compile(rf"√\s*((?>{_NUMBER}|{_NAME}))(?![\w(])")
# 2e and 2e^-3 are more likely mistyped powers of ten than multiples of Euler's number.
_MISTYPED_EXPONENT = re.compile(
    r"(?<![\w.])[\d.]+e(?![-+]\d)(?:\^\(?[-+]?\d+\)?)?\s*(?![\w.^(\s]|\*\*)"
)


@dataclass
class _Group:
    """The state of one level of brackets."""

    opener: str  # "(", "|", or "" at the top level
    # The operators of the current term that would also apply to a following implicit product.
    binding_operators: set[str] = field(default_factory=set)


def normalise_operators(text: str) -> str:
    """Replace typographic operators and subscripts in `text` with their ASCII forms."""
    return text.translate(_OPERATOR_SYMBOLS)


def translate_notation(
    text: str, variables: Collection[str], constants: Collection[str], functions: Collection[str]
) -> str:
    """Return `text` in Python syntax, with explicit products, `**` for powers and `abs` for bars.

    Raise `ValueError` if the notation is ambiguous. The result is not otherwise validated.
    """
    if match := _MISTYPED_EXPONENT.search(text):
        raise ValueError(
            f"'{match[0].strip()}' is ambiguous. Write 2e-3 for a power of ten, or 2*e^-3 for one "
            "of e."
        )
    tokens = list(_iter_tokens(text, variables, constants, functions))
    output: list[str] = []
    groups, follows_operand = [_Group("")], False
    for index, (token, token_type, follows_space) in enumerate(tokens):
        next_token = tokens[index + 1][0] if index + 1 < len(tokens) else ""
        is_operand_name = token in variables or token in constants
        is_function = token_type == "name" and (
            token in functions and next_token == "(" if is_operand_name else next_token == "("
        )
        if token in functions and not is_function and not is_operand_name:
            raise ValueError(
                f"{token} needs an argument in brackets, as in {token}(x) or {token}(x)^2."
            )
        is_closing = token == ")" or (token == "|" and follows_operand and groups[-1].opener == "|")
        is_opening = token in ("(", "|") and not is_closing
        if follows_operand and (is_opening or token_type == "name"):
            is_delimited = is_opening or is_function or follows_space or output[-1] == ")"
            _validate_implicit_product(text, groups[-1].binding_operators, is_delimited)
            groups[-1].binding_operators.clear()
            output.append("*")
        if is_opening:
            groups.append(_Group(token))
            token = "abs(" if token == "|" else token
        elif is_closing:
            if len(groups) == 1 or (groups.pop().opener == "|") != (token == "|"):
                raise ValueError(f"cannot read '{text}' as arithmetic. Match the brackets.")
            token = ")"
        elif token in ("/", "%", "^"):
            groups[-1].binding_operators.add(token)
        elif follows_operand and not token_type:
            groups[-1].binding_operators.clear()
        # Python's ^ is exclusive or, and has lower precedence than +.
        output.append("**" if token == "^" else token)
        follows_operand = is_closing or (bool(token_type) and not is_function)
    return re.sub(r"([<>]) =", r"\1=", " ".join(output))


def _validate_implicit_product(text: str, operators: set[str], is_delimited: bool) -> None:
    """Raise `ValueError` if a factor could belong to a preceding divisor or exponent."""
    if operators - {"^"}:
        raise ValueError(
            f"the divisor in '{text}' is ambiguous. Add brackets, as in 1/(2x) or (1/2)x."
        )
    if operators and not is_delimited:
        raise ValueError(
            f"the exponent in '{text}' is ambiguous. Add brackets, as in e^(2x) or (e^2)x."
        )


def _iter_tokens(
    text: str, variables: Collection[str], constants: Collection[str], functions: Collection[str]
) -> Iterator[tuple[str, str | None, bool]]:
    """Yield each token, its type ("number", "name" or None), and whether a space precedes it."""
    source = re.sub(
        f"[{_SUPERSCRIPTS}]+",
        lambda match: f"^({match[0].translate(_FROM_SUPERSCRIPT)})",
        normalise_operators(text).replace("**", "^"),
    )
    source = _ROOT_OF_ATOM.sub(r"√(\1)", source).replace("√", " sqrt ")
    for match in _TOKEN.finditer(source):
        token = match[0].strip()
        is_name = match.lastgroup == "name"
        parts = _split_name(token, variables, constants, functions) if is_name else [token]
        for index, part in enumerate(parts):
            yield part, match.lastgroup, index == 0 and match[0] != token


def _split_name(
    name: str, variables: Collection[str], constants: Collection[str], functions: Collection[str]
) -> list[str]:
    """Split `name` into defined names if it is a product with a variable, such as pix or xsin.

    A leading e is not split off, since ex(2) is more likely a mistyped exp(2).
    """
    defined_names = {*variables, *constants, *functions}
    if name in defined_names:
        return [name]
    parts = re.findall("|".join(sorted(defined_names, key=len, reverse=True)), name)
    is_product = "".join(parts) == name and parts[0] != "e" and any(p in variables for p in parts)
    return parts if is_product else [name]
