"""`export`: a policy as a query that runs without costkit."""

from pathlib import Path

from costkit.decision.ratios import parse_ratio
from costkit.errors import InputError, build_unknown_name_error
from costkit.io.staging import check_output_is_not_input, write_files
from costkit.policy.policy import Policy
from costkit.policy.serialization import resolve_document_path
from costkit.policy.sql import build_query

_DIALECTS = ("sqlite", "duckdb", "postgres")


def export(
    policy: Policy | str | Path,
    out: str | Path | None = None,
    *,
    table: str,
    to: str = "sql",
    dialect: str | None = None,
    ratio: float | str | None = None,
) -> str:
    """Return one query that adds the `probability` and `decision` of `predict` to a table.

    Parameters
    ----------
    policy : Policy, str or Path
        The policy, its file, or the directory that holds it.
    out : str or Path, optional
        A file to write it to as well.
    table : str
        The table or view, as "payments" or "risk.payments".
    to : {"sql"}, default "sql"
        The language.
    dialect : {"sqlite", "duckdb", "postgres"}, optional
        The query is the same for all three. Any other value raises an error.
    ratio : float or str, optional
        False alarm : miss, as 100 or "1:100". By default the first one evaluated.

    Examples
    --------
    >>> from costkit import evaluate, export, make_fraud
    >>> policy = evaluate(make_fraud(2000), "outcome", models="points", treatments="none").policy
    >>> export(policy, table="payments", ratio=20).splitlines()[0]
    '-- Written by costkit: the decisions at 1:20.'
    """
    if to != "sql":
        raise build_unknown_name_error("export format", to, ["sql"])
    if dialect not in (None, *_DIALECTS, "postgresql"):
        raise build_unknown_name_error("dialect", str(dialect), _DIALECTS)
    if not all(table.split(".")):
        raise InputError(f"`table` is a name such as payments or risk.payments, not {table!r}.")

    if not isinstance(policy, Policy):
        if out is not None:
            check_output_is_not_input(Path(out), resolve_document_path("policy", policy))
        policy = Policy.load(policy)

    cost_ratio = policy.default_ratio if ratio is None else parse_ratio(ratio)
    query = build_query(policy, table, cost_ratio)
    if out is not None:
        write_files(Path(out), {Path(out): query})
    return query
