"""JSON stands in for CSV and array literals exactly when Postgres reads its escapes alike."""

from itertools import product

import msgspec

from tidegate.mirror.write.copy import has_foreign_escape


def test_only_a_control_character_is_a_foreign_escape():
    for length in range(7):
        for characters in product('\\"n\n\x01', repeat=length):
            text = "".join(characters)
            has_control = "\n" in text or "\x01" in text
            assert has_foreign_escape(msgspec.json.encode([text, "n"])) == has_control, text
