"""The relay writes with fastavro. Apache's `avro` must give the very same bytes."""

import io
from datetime import UTC, datetime

import avro.schema
import msgspec
import pytest
from avro.io import BinaryEncoder, DatumWriter
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

from tidegate.schemas.event_codec import EventEncoder, decode_event
from tidegate.schemas.events import EVENT_TYPES
from tidegate.schemas.registry import latest_schemas


def values_of(kind):
    match kind:
        case inspect.UnionType():
            return st.one_of(*map(values_of, kind.types))
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
        case inspect.ListType():
            return st.lists(values_of(kind.item_type), max_size=3)
    return {
        inspect.NoneType: st.none(),
        inspect.BoolType: st.booleans(),
        inspect.IntType: st.integers(0, 2**31 - 1),
        inspect.StrType: st.text(),
        inspect.DateTimeType: st.datetimes(datetime(1970, 1, 1), timezones=st.just(UTC)),
    }[type(kind)]


@pytest.mark.parametrize("kind", EVENT_TYPES)
@settings(max_examples=25)
@given(data=st.data())
def test_both_libraries_write_the_same_bytes(kind, data):
    fields = {each.name: values_of(each.type) for each in inspect.type_info(kind).fields}
    event, expected = data.draw(st.builds(kind, **fields)), io.BytesIO()
    writer = DatumWriter(avro.schema.parse(latest_schemas()[kind.TYPE].text))
    writer.write(msgspec.structs.asdict(event), BinaryEncoder(expected))

    record = EventEncoder().encode(event)

    assert record.value[5:] == expected.getvalue()
    headers = [(name, value) for name, value in record.headers if isinstance(value, bytes)]
    assert decode_event(kind, record.value, headers) == event
