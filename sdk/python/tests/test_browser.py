import shutil
from collections.abc import Callable

import pytest
import support

from towline import Sandbox

PAGE = """<input aria-label="Name"><button onclick="document.title = previousSibling.value; missing()">Go</button>"""


@pytest.mark.parametrize("way", ["from_local", "create"], indirect=True)
def test_a_program_and_a_model_share_the_browser(way: str, arguments: Callable[[], list[str]]) -> None:
    if not shutil.which("chromium"):
        support.missing("chromium")
    with getattr(Sandbox, way)(*arguments()) as sandbox:
        sandbox.write_file("index.html", PAGE)
        browser = sandbox.browser
        assert 'button "Go" [ref=e2]' in browser.navigate("/workspace/index.html", timeout=support.PATIENCE).snapshot
        browser.type("e1", "Plums")
        page = browser.click("e2")
        assert page.title == "Plums"
        assert "missing is not defined" in page.messages[0]["text"]
        assert browser.do("evaluate", script="6 * 7").text == "42"
        assert browser.screenshot().image.startswith(b"\x89PNG")
        with pytest.raises(FileNotFoundError):
            browser.click("e99")

        [screenshot] = [tool for tool in sandbox.tools() if tool.__name__ == "browser_screenshot"]
        shown = screenshot()
        assert ("index.html" in shown, shown.media_type, shown.image[:4]) == (True, "image/png", b"\x89PNG")
        assert browser.do("close").url == ""
