"""The browser in the sandbox, for a program. A model uses it through the tools."""

from typing import Any

from ._link import Link
from ._results import Page, page_of


class AsyncBrowser:
    """A Chromium that starts on first use. An element is named by its ref in a snapshot, such as "e5"."""

    def __init__(self, link: Link) -> None:
        """Use a sandbox's `browser`."""
        self._link = link

    async def do(self, action: str, /, **fields: Any) -> Page:
        """Send any `browser.*` request, as in `do("select", ref="e4", values=["Plums"])`."""
        return page_of(await self._link.call(f"browser.{action}", news=True, **fields))

    async def navigate(self, url: str, *, timeout: float | None = None) -> Page:
        """Load or reload a page. In it, localhost is the sandbox."""
        return await self.do("navigate", url=url, timeout=timeout)

    async def snapshot(self, ref: str | None = None, *, offset: int = 0) -> Page:
        """Outline the page or an element. A long one goes on at the offset `Page.next`."""
        return await self.do("snapshot", ref=ref, offset=offset)

    async def click(self, ref: str) -> Page:
        """Click an element. One that is gone raises FileNotFoundError."""
        return await self.do("click", ref=ref)

    async def type(self, ref: str, text: str, *, submit: bool = False) -> Page:
        """Replace a field's text, and with `submit` press Enter."""
        return await self.do("type", ref=ref, text=text, submit=submit)

    async def screenshot(self, ref: str | None = None, *, full_page: bool = False, ocr: bool = False) -> Page:
        """Put a picture of the view, an element or the page in `Page.image`, and with `ocr` its text in `Page.text`."""
        return await self.do("screenshot", ref=ref, full_page=full_page, ocr=ocr)
