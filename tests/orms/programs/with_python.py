"""Run as `with_python.py ORM FILE create|write`."""

import json
import sys
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

PARSERS = {
    "at": datetime.fromisoformat,
    "day": date.fromisoformat,
    "opens": time.fromisoformat,
    "price": Decimal,
    "ref": UUID,
}
SALES = [
    sale | {name: parse(sale[name]) for name, parse in PARSERS.items()}
    for sale in json.loads(Path(__file__).with_name("sales.json").read_text("utf-8"))
]


def with_django(file, creates):
    import django
    from django.conf import settings
    from django.db import connection, models

    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": file}
    settings.configure(DATABASES={"default": database}, USE_TZ=True)
    django.setup()

    class Sale(models.Model):
        at, day, opens = models.DateTimeField(), models.DateField(), models.TimeField()
        paid, ref, doc = models.BooleanField(), models.UUIDField(), models.JSONField()
        price = models.DecimalField(max_digits=10, decimal_places=2)

        class Meta:
            app_label, db_table = "shop", "sale"

    if creates:
        with connection.schema_editor() as editor:
            editor.create_model(Sale)
    else:
        Sale.objects.bulk_create(Sale(**sale) for sale in SALES)


def with_sqlalchemy(file, creates):
    import sqlalchemy as sa

    types = {"at": sa.DateTime, "day": sa.Date, "opens": sa.Time, "paid": sa.Boolean}
    types |= {"ref": sa.Uuid, "doc": sa.JSON, "price": sa.Numeric(10, 2)}
    key = sa.Column("id", sa.Integer, primary_key=True)
    sale = sa.Table("sale", sa.MetaData(), key, *map(sa.Column, types, types.values()))
    with sa.create_engine(f"sqlite:///{file}").begin() as connection:
        if creates:
            sale.create(connection)
        else:
            connection.execute(sale.insert(), SALES)


def with_peewee(file, creates):
    import peewee
    from playhouse.sqlite_ext import JSONField

    class Sale(peewee.Model):
        at, day, opens = peewee.DateTimeField(), peewee.DateField(), peewee.TimeField()
        paid, ref, doc = peewee.BooleanField(), peewee.UUIDField(), JSONField()
        price = peewee.DecimalField()

        class Meta:
            database = peewee.SqliteDatabase(file)

    if creates:
        Sale.create_table()
    else:
        Sale.insert_many(SALES).execute()


if __name__ == "__main__":
    orm, file, step = sys.argv[1:]
    globals()[f"with_{orm}"](file, step == "create")
