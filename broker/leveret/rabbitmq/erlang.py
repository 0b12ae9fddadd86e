"""Reads the Erlang terms that settings are written in. Atoms, numbers and strings become text."""

import re

type Term = str | list[Term] | tuple[Term, ...]

_TOKEN = re.compile(
    r"""(?P<skip> [\s,.]+ | %.* | << | >> | /utf8 | => )
      | (?P<open> \[ | \#?\{ )
      | (?P<close> [\]}] )
      | (?P<text> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
      | (?P<word> -?\d+\.\d+ | -?[\w@]+ )
      | (?P<other> . )""",
    re.VERBOSE,
)


def read_terms(text: str) -> list[Term]:
    """Raises a ValueError that quotes nothing, since the text may hold a password."""
    levels: list[list[Term]] = [[]]
    brackets: list[str] = []
    for token in _TOKEN.finditer(text):
        match token.lastgroup:
            case "open":
                levels.append([])
                brackets.append("]" if token[0] == "[" else "}")
            case "close" if brackets[-1:] == [token[0]]:
                items = levels.pop()
                levels[-1].append(items if brackets.pop() == "]" else tuple(items))
            case "text":
                levels[-1].append(re.sub(r"\\(.)", r"\1", token[0][1:-1]))
            case "word":
                levels[-1].append(token[0])
            case "close" | "other":
                line = text.count("\n", 0, token.start()) + 1
                raise ValueError(f"line {line} is not valid Erlang")
    if brackets:
        raise ValueError(f"a closing {brackets[-1]} is missing")
    return levels[0]
