"""Fills a home with any number of varied tasks: a hundred go through the real actions, and SQL multiplies them."""

import random
import sys

import django

SEEDS = 100
WORDS = "parser cache login retry index export schema upload billing search queue timeout 登录 缓存 索引 café".split()  # noqa: SIM905
MULTIPLIED = ("event", "task", "execution", "claim", "evidence", "review")
OWN_IDS = {"id", "task_id", "claim_id", "execution_id", "latest_claim_id", "latest_execution_id", "target_id"}
SEQS = {"seq", "created_seq", "changed_seq", "event_id"}
rng = random.Random()  # unseeded, so that no figure can be tuned to one ledger


def phrase(least, most):
    return " ".join([*rng.choices(WORDS, k=rng.randint(least, most)), f"ref{rng.randrange(10**6)}"])


def sow(court):
    from governance.rules.claims import Claimed, Failed
    from governance.rules.states import Outcome

    def claim(task_id):
        court.report(court.taken(task_id), Claimed(Outcome.COMPLETED, phrase(5, 60), ("src/app.py",), (phrase(2, 8),)))

    for number in range(SEEDS):
        task_id = court.planned(phrase(2, 8), description=phrase(5, 80), acceptance_criteria=phrase(3, 20))
        fate = number % 10
        if fate == 0:
            continue
        court.do("assign", task_id=task_id)
        if fate == 1:
            court.report(court.taken(task_id), Failed("The worker exited with status 1."))
            continue
        claim(task_id)
        if fate in (2, 3):
            court.do("review", task_id=task_id, decision="REWORK", reason=phrase(3, 20))
            claim(task_id)
        if fate not in (3, 4, 5):
            court.do("review", task_id=task_id, decision="ACCEPT")


def multiply(copies, first_seq):
    from django.db import connection, transaction

    from governance import guards
    from governance.models import Event

    span = Event.objects.revision() - first_seq + 1

    def copied(column):
        if column in OWN_IDS:
            return f"printf('%08x', n * 2654435761 % 4294967296) || substr({column}, 9)"
        return f"{column} + n * {span}" if column in SEQS else "title()" if column == "title" else f'"{column}"'

    connection.connection.create_function("title", 0, lambda: phrase(2, 8))
    guards.remove()
    # While a reference is unmet, SQLite would scan whole tables for each new row.
    with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
        for name in MULTIPLIED:
            table = f"governance_{name}"
            columns = [column.name for column in connection.introspection.get_table_description(cursor, table)]
            cursor.execute(f"CREATE TEMP TABLE seed AS SELECT * FROM {table}")
            cursor.execute(
                f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {copies}) "
                f"INSERT INTO {table} SELECT {', '.join(map(copied, columns))} FROM copy CROSS JOIN seed "
                + (f"WHERE seq >= {first_seq}" if name == "event" else "")
            )
            cursor.execute("DROP TABLE seed")
    guards.install()


if __name__ == "__main__":
    django.setup()
    from governance.schema import bring_up_to_date
    from tests.support.court import Court

    bring_up_to_date()
    court = Court().furnish()
    first_seq = court.revision() + 1
    sow(court)
    if copies := int(sys.argv[1]) // SEEDS - 1:
        multiply(copies, first_seq)
