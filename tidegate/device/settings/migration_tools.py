"""The migration tools that the agent knows by their own tables, and what each needs to be told."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class MigrationTool(NamedTuple):
    name: str
    # Its own tables, in lower case.
    tables: tuple[str, ...]
    # The lines that make it leave the journals alone, if it would drop them.
    advice: tuple[str, ...] = ()


ALEMBIC = MigrationTool(
    "Alembic",
    ("alembic_version",),
    (
        "Alembic's autogenerate drops the journals. In env.py, pass this to context.configure:",
        '  include_name=lambda name, type_, parents: not (name or "").startswith("_tidegate_"),',
    ),
)
DRIZZLE = MigrationTool(
    "Drizzle",
    ("__drizzle_migrations",),
    (
        "drizzle-kit push drops the journals. Add this to drizzle.config.ts:",
        '  tablesFilter: ["!_tidegate_*"],',
    ),
)
_TOOLS = (
    ALEMBIC,
    DRIZZLE,
    MigrationTool("Atlas", ("atlas_schema_revisions",)),
    MigrationTool("Diesel", ("__diesel_schema_migrations",)),
    MigrationTool("Django", ("django_migrations",)),
    MigrationTool("Entity Framework", ("__efmigrationshistory", "__efmigrationslock")),
    MigrationTool("Flyway", ("flyway_schema_history",)),
    MigrationTool("goose", ("goose_db_version",)),
    MigrationTool("Knex", ("knex_migrations", "knex_migrations_lock")),
    MigrationTool("Kysely", ("kysely_migration", "kysely_migration_lock")),
    MigrationTool("Liquibase", ("databasechangelog", "databasechangeloglock")),
    MigrationTool("Prisma", ("_prisma_migrations",)),
    MigrationTool("Rails or a similar tool", ("schema_migrations", "ar_internal_metadata")),
    MigrationTool("Room", ("room_master_table",)),
    MigrationTool("SeaORM", ("seaql_migrations",)),
    MigrationTool("Sequelize", ("sequelizemeta",)),
    MigrationTool("SQLx", ("_sqlx_migrations",)),
    MigrationTool("yoyo", ("_yoyo_log", "_yoyo_migration", "_yoyo_version", "yoyo_lock")),
)


def tool_of(table: str) -> MigrationTool | None:
    """Return the tool that keeps its own records in a table of this name."""
    return next((tool for tool in _TOOLS if table.lower() in tool.tables), None)


def advice_for(tables: Iterable[str]) -> list[str]:
    """Return the filters to add for the tools that may manage a database with these tables."""
    # `drizzle-kit push` leaves no table of its own, so it is possible wherever no tool is seen.
    tools = dict.fromkeys(filter(None, map(tool_of, tables))) or [DRIZZLE]
    return [line for tool in tools for line in tool.advice]
