"""Lists come in pages. A cursor is the number of the last item of the page before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query

from tidegate.answers import Page

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items to give")]
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9]{1,18}$", description="`next` of the page before")
]


@dataclass(frozen=True)
class PageRequest:
    after: int
    """0 for the first page."""
    limit: int

    @property
    def fetch(self) -> int:
        """How many to ask the store for: one more shows whether there is another page."""
        return self.limit + 1

    def page(self, found: Sequence[T], key: Callable[[T], int]) -> Page[T]:
        """Make a page from up to `fetch` items. `key` gives an item's cursor."""
        items = list(found[: self.limit])
        return Page(items=items, next=str(key(items[-1])) if len(found) > self.limit else None)

    def cut(self, items: Sequence[T], skipped: int = 0) -> Page[T]:
        """Make a page whose cursor counts items, from a list that lacks the first `skipped`."""
        rest = items[self.after - skipped :]
        return self.page(rest, lambda _: self.after + self.limit)


async def _page_request(limit: Limit = 100, cursor: Cursor = None) -> PageRequest:
    return PageRequest(int(cursor or 0), limit)


Paging = Annotated[PageRequest, Depends(_page_request)]
