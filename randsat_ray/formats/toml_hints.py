"""Hints for common syntax errors in a line of TOML."""

import re

# The first pattern that a rejected line matches selects its hint.
HINTS = {
    r"[“”‘’„«»]": 'Use straight quotes, as in "theory"',
    r"[\u00a0\u2000-\u200b\u202f\ufeff]": "The line has a no-break or invisible space. Retype its spaces",
    r"[−–—]": "Use the ASCII minus sign, -",
    r"^\s*[θϑΘ]": "Write the key as theta",
    r"^\s*α": "Write the key as alpha",
    r"^\s*β": "Write the key as beta",
    r"^\s*\[(study|threshold)\]": "Head every block with double brackets: [[study]] or [[threshold]]",
    r"[\d.]+\s*(:|\.\.+)\s*-?[\d.]": "Write a range as { from = 0.1, to = 2, step = 0.1 }",
    r"\d\s*(\^|\*|×|/)": "TOML has no arithmetic. Write the number itself, such as 1024 or 1e5",
    r"=[\s\[]*\"[-+\d.e]+\"": "Write a number without quotes",
    r"(?<![\d.])\.\d": "A number needs a digit before its point: write 0.1, not .1",
    r"\d\.(?!\d)": "A number needs a digit after its point: write 2.0 or 2, not 2.",
    r"=\s*\"?-?\d+,\d|,0\d": "Write decimals as 0.1, thousands as 1000, and lists as [1, 2]",
    r"\b(True|False|TRUE|FALSE)\b": "Write true or false, in lower case",
    r"\b(Inf|INF|[Ii]nfinity)\b|∞": "Write infinity as inf",
    r"=\s*-?[\d.]+(,|\s+[\d.])|=\s*\(|\d\s+\d": "Write a list in square brackets, with commas: [1, 2, 3]",
    r"=[\s\[]*[A-Za-z]": 'Put text in quotes, as in "theory"',
    r"^\s*\w+\s*:": "Write key = value",
}


def suggest_syntax(line: str) -> str:
    """Return a sentence to append to the error about `line`, or an empty string."""
    code = line.partition("#")[0]
    return next((f". {hint.rstrip('.')}." for pattern, hint in HINTS.items() if re.search(pattern, code)), "")
