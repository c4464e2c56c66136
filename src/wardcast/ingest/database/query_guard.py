"""Reject a query that is not one read-only statement, and redact row values from its errors."""

import logging
import re
from contextlib import suppress

from sqlglot import Dialect, TokenError, exp

from wardcast.core.errors import SourceError
from wardcast.ingest.database.connection import MYSQL_BACKENDS

READ_ONLY_HINT = "give one query that only reads, such as select … from …"
# The sqlglot dialect of each SQLAlchemy backend that does not use the one of the same name.
DIALECT_NAMES = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql", "athena": "trino"}
QUERY_KEYWORDS = ("select", "with", "values", "table", "from")
# SQL Server needs no semicolon between statements, and sqlglot parses `select 1 shutdown` as an
# alias, so these keywords are rejected at any position.
WRITE_KEYWORD = re.compile(
    r"(?i)(?<![\w.@])(?:alter|backup|call|commit|create|dbcc|delete|deny|disable|drop"
    r"|enable|exec|execute|grant|insert|into|kill|merge|openquery|openrowset|reconfigure|restore"
    r"|revoke|rollback|shutdown|truncate|update|updatetext|writetext)\b"
)
# In MySQL a second statement needs a semicolon, so these keywords are names inside a query, as
# are the functions TRUNCATE() and INSERT().
MYSQL_NON_STATEMENT = re.compile(
    r"(?i)(?<=[ ,(])(?:(?:truncate|insert)(?= ?\()|(?:backup|commit|dbcc|deny|disable|enable|exec"
    r"|execute|merge|openquery|openrowset|reconfigure|restore|rollback|shutdown|truncate|updatetext"
    r"|writetext)\b)"
)
OPENING_QUOTE = re.compile(r"""(?<!\w)(["'])(.*?)(?:\1(?!\w)|$)""")
VALUE_MASK = "[a value]"

# Its warnings about unsupported syntax are irrelevant to the user.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def check_query(query: str, backend: str, is_enforced: bool) -> None:
    """Raise SourceError unless `query` is one statement that only reads.

    Syntax that sqlglot cannot parse is not an error: such a query is checked by its tokens alone.

    Args:
        query: The SQL text.
        backend: SQLAlchemy's name for the database, which selects the dialect.
        is_enforced: Whether the connection prevents writes. If not, write keywords are rejected.
    """
    # For an unknown backend, SQLite's dialect accepts every style of quoted identifier.
    dialect = (Dialect.get(DIALECT_NAMES.get(backend, backend)) or Dialect["sqlite"])()
    code = _strip_literals(query, dialect)
    if backend in MYSQL_BACKENDS:
        code = MYSQL_NON_STATEMENT.sub("name", code)
    if not (first_word := re.search(r"\w+", code)):
        problem = "is empty"
    elif first_word[0].lower() not in QUERY_KEYWORDS:
        problem = f"starts with '{first_word[0]}'"
    elif ";" in code.strip("; "):
        problem = "has several statements"
    elif not is_enforced and (keyword := WRITE_KEYWORD.search(code)):
        problem = f"contains '{keyword[0]}' (quote it if it is a column name)"
    elif node := _find_write(query, dialect):
        problem = f"contains '{node.key}'"
    else:
        return
    raise SourceError(
        f"the query {problem}", code="query_not_read_only", setting="query", hint=READ_ONLY_HINT
    )


def _strip_literals(query: str, dialect: Dialect) -> str:
    """Return `query` without comments, and with '' for each string and quoted identifier."""
    # MySQL executes the content of these comments.
    query = re.sub(r"/\*M?!\d*", " ", query)
    # By default, the tokenizer takes all that follows a command such as PRINT for one string.
    tokenizer = type("Tokenizer", (dialect.tokenizer_class,), {"COMMANDS": set()})(dialect)
    code, end = "", 0
    try:
        tokenizer.tokenize(query)
        remainder = ""
    except TokenError:
        if "\\" in query:
            # Whether a backslash escapes a quote depends on the server's settings.
            return _strip_literals(query.replace("\\", " "), dialect)
        remainder = query[tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0 :]
    for token in tokenizer.tokens:
        is_literal = token.token_type.name.endswith(("STRING", "IDENTIFIER", "HINT"))
        text = "''" if is_literal else query[token.start : token.end + 1]
        code, end = code + " " * (token.start > end) + text, token.end + 1
    return " ".join((code + remainder).split())


def _find_write(query: str, dialect: Dialect) -> exp.Expr | None:
    """Find a write inside a query, such as `select into` or a common table expression's delete."""
    # The parser raises more than ParseError on syntax that it does not support.
    with suppress(Exception):
        statement = next(filter(None, dialect.parse(query)))
        return statement.find(exp.DML, exp.DDL, exp.Into)
    return None


def redact_values(message: str, query: str) -> str:
    """Mask the quoted text and long numbers in `message` that do not occur in `query`.

    They come from the rows that were read, which may be a patient's.
    """
    query_text = query.lower()
    for match in OPENING_QUOTE.finditer(message):
        # A database may qualify a table's name with its schema.
        if not re.search(rf"(?<!\w){re.escape(match[2].lower())}(?!\w)", query_text) and not any(
            match[2].lower().endswith(f".{word}") for word in re.findall(r"[a-z_]\w+", query_text)
        ):
            # The value may contain quotes, so the mask extends to the last one.
            rest = re.fullmatch(rf".*{match[1]}(?!\w)(.*)", message[match.start() + 1 :])
            message = message[: match.start()] + VALUE_MASK + (rest[1] if rest else "")
            break
    return re.sub(r"\d[\d.:-]{4,}", lambda run: run[0] if run[0] in query else VALUE_MASK, message)
