"""The SQL of triggers that keep totals. Each runs once a statement, over all the rows that it changed."""

from collections.abc import Mapping

SIGNS = {"insert": {"new": 1}, "update": {"new": 1, "old": -1}, "delete": {"old": -1}}
"""For each event, whether a trigger sees `new_rows` and `old_rows`, and how they count."""


def after(event: str, table: str, trigger: str, function: str, statement: str) -> list[str]:
    transitions = " ".join(f"{age.upper()} TABLE AS {age}_rows" for age in SIGNS[event])
    return [
        f"CREATE FUNCTION {function}_{event}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"{statement}; RETURN NULL; END $$",
        f"CREATE TRIGGER {trigger}_{event} AFTER {event.upper()} ON {table} REFERENCING {transitions} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {function}_{event}()",
    ]


def tally(table: str, counters: Mapping[str, str]) -> list[str]:
    """Triggers that keep each counter of a batch equal to the sum of an expression over its rows in `table`."""
    terms = ", ".join(f"coalesce(({term})::bigint, 0) AS {name}" for name, term in counters.items())
    sums = ", ".join(f"sum(sign * {name}) AS {name}" for name in counters)
    additions = ", ".join(f"{name} = batches.{name} + change.{name}" for name in counters)
    changed = " OR ".join(f"change.{name} <> 0" for name in counters)
    statements = []
    for event, signs in SIGNS.items():
        rows = " UNION ALL ".join(
            f"SELECT batch_id, {sign} AS sign, {terms} FROM {age}_rows" for age, sign in signs.items()
        )
        adding = (
            f"UPDATE batches SET {additions}, changed_at = now() "
            f"FROM (SELECT batch_id, {sums} FROM ({rows}) AS rows GROUP BY batch_id) AS change "
            f"WHERE batches.id = change.batch_id AND ({changed})"
        )
        statements += after(event, table, "tally", f"tally_{table}", adding)
    return statements
