"""Export of a policy as a query, in the SQL subset that SQLite, DuckDB and PostgreSQL share."""

from costkit.policy.sql.query import build_query

__all__ = ["build_query"]
