"""Lists of devices as people and spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.errors import Invalid
from tidegate.fleet.rules import label_value, parse_selector
from tidegate.ui.device_csv import MAX_DEVICES, BadFile, read_devices, write_rows

CLEAN = [("gw-1", {"région": "Île; sud", "rack": "7"}), ("gw-2", {"région": "Nord", "rack": None})]


@pytest.mark.parametrize(
    "text",
    [
        "name,région,rack\ngw-1,Île; sud,7\ngw-2,Nord,\n",
        'Name;RÉGION;Rack\r\ngw-1;"Île; sud";7\r\n;;\r\n\r\ngw-2;Nord\r\n;;\r\n',
        'sep=;\r\nNAME;Région;rack;;\r\ngw-1;"Île; sud";7;;\r\ngw-2;Nord;;;',
        "\n\t\t\nrack\tname\tre\u0301gion\n7\tgw-1\tI\u0302le; sud\n\tgw-2\tNord\n",
        ' name , région , rack\r gw-1\xa0, "Île; sud", 7 \rgw-2, Nord,',
        '"name","région","_health","rack"\n"gw-1","Île; sud","ok","7"\n"gw-2","Nord","ok",""\n',
        "Fleet\nname,région,rack\ngw-1,Île; sud,7\ngw-2,Nord,\n",
        '"Tills" by site;;\nExported;1 May\n;;\nname;région;rack\ngw-1;"Île; sud";7\ngw-2;Nord',
        "name,région,rack\ngw-1,Île; sud,7\nName,Région,Rack\ngw-2,Nord,\n",
    ],
)
def test_each_way_of_saving_gives_the_same_devices(text):
    assert [(row.name, row.labels) for row in read_devices(text)] == CLEAN


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ("", ["a header with a `name` column"]),
        ("device,site\na,b\n", ["a header with a `name` column"]),
        ("name,Site,site \n", ["line 1: two columns are called 'site'"]),
        ("name,a=b\n", ["line 1: the label key 'a=b'"]),
        (
            "name\na\n1.23E+11\n\na\n",
            ["line 3: '1.23E+11' is not a name", "line 5: a is on line 2"],
        ),
        ('name,note\na,"two\nlines"\n,x\n', ["line 4: '' is not a name"]),
        ("name,site\na,Oslo, Norway\n", ["line 2: 'Norway' is in column 3, which has no heading"]),
        ('name,site\na,"Oslo\nb,Bergen\n', ["line 2: a quote is out of place"]),
        ('name,size\na,"7 inch\nb,9\nc,12"\nd,4\n', ["line 2: a quote joins lines 2 to 4"]),
        ('size;name\n"7 inch;a\n12";b\n', ["line 2: a quote joins lines 2 to 3"]),
        ('Fleet\nname,site\na,Oslo\nb,"\nc,"\n', ["line 4: a quote joins lines 4 to 5"]),
        ('name,wide,high\na,"7 inch,12"\n', ["line 2: a quote joins cells"]),
        ('name,site,rack,row\na,Oslo,1\nb,","\n', ["line 3: ',' looks like ditto marks"]),
        ('name,site\na,Oslo\nb,""""\nc,\u3003\n', ["line 3: '\"' looks like", "line 4: '"]),
        ("gw-1,Oslo\nname,site\npump,Bergen\n", ["line 1: gw-1 is above the header"]),
        ("gw-1,\nname,site\npump,Bergen\n", ["line 1: gw-1 is above the header"]),
        ("door,Oslo\ngate,\nname,site\npump,Bergen\n", ["line 1: door is above the header"]),
        ("gw-1\nname\npump\n", ["line 1: gw-1 is above the header"]),
        ("Name,Fleet of 2026\n\nname,site\na,Oslo\n", ["line 3: this is a second header"]),
        (f"name,site\na,{'x' * 257}\n", ["line 2: a label's value has at most 256"]),
        ("name\n" + "?\n" * 30, [*["is not a name"] * 20, "there may be more"]),
        ("name\n" + "".join(f"d{n}\n" for n in range(MAX_DEVICES + 1)), ["at most 100,000"]),
    ],
    ids=lambda value: None if isinstance(value, list) else value[:20],
)
def test_a_bad_file_is_named_with_its_lines(text, faults):
    with pytest.raises(BadFile) as raised:
        read_devices(text)
    assert all(part in fault for part, fault in zip(faults, raised.value.args, strict=True))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('name,note\na,12" wide\n', '12" wide'),
        ('name,note\na,"1 Dock Road\nOslo\nNorway"\n', "1 Dock Road\nOslo\nNorway"),
        ('note,name\n"two\nlines",a\n', "two\nlines"),
        ('name,note\n"a","1 Dock Road\nOslo, Norway"\n', "1 Dock Road\nOslo, Norway"),
    ],
)
def test_quotes_that_are_meant_are_kept(text, value):
    assert [(row.name, row.labels) for row in read_devices(text)] == [("a", {"note": value})]


_TYPED = st.sampled_from(["", "9", '"', '"7 inch', '12"', '""', 'a "b" c', ' "'])


@given(st.lists(st.tuples(_TYPED, _TYPED), max_size=5), st.integers(0, 2), st.sampled_from(",;\t"))
@settings(max_examples=1000)
def test_stray_quotes_never_lose_a_device(rows, name_at, delimiter):
    names = [f"gw-{number}" for number in range(len(rows))]
    table = zip(["name", *names], [("x", "y"), *rows], strict=True)
    text = "".join(delimiter.join([*r[:name_at], n, *r[name_at:]]) + "\n" for n, r in table)
    try:
        assert [row.name for row in read_devices(text)] == names
    except BadFile as error:
        assert error.args[0].startswith("line ")


@given(st.text("=+-@'\";,\t\n a1\uff1d", max_size=12).map(label_value))
def test_an_export_has_no_formula_and_imports_as_it_was(value):
    text = write_rows([["name", "-key"], ["-a", value]])
    for delimiter in ",;\t":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter):
            assert not [cell for cell in row if cell.strip().startswith(tuple("=+-@\uff1d"))]
    assert [(row.name, row.labels) for row in read_devices(text)] == [
        ("-a", {"-key": value or None})
    ]


def test_a_selector_matches_labels_as_they_are_stored():
    assert parse_selector(["Re\u0301gion= a=b "]) == {"région": "a=b"}
    for texts in (["site"], ["site="], ["=x"], ["site=a", "SITE=b"]):
        with pytest.raises(Invalid):
            parse_selector(texts)


def test_a_row_of_sums_is_not_taken_for_a_device():
    with pytest.raises(BadFile, match="line 3: delete this row of sums"):
        read_devices("name,rack\ngw-1,12\nTotal,12\n")
    assert [each.name for each in read_devices("name\nTotal\ngw-1\n")] == ["Total", "gw-1"]
