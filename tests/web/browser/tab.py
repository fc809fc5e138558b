"""A browser's tab that gathers what is wrong with the pages that it shows."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.web.processes import PATIENCE_SECONDS

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
UNFINISHED = ".chart:empty, [aria-busy=true], #routes:not(:has(.opblock-tag))"
EVERY_RULE = {"rules": {"target-size": {"enabled": True}}}  # WCAG 2.2's one rule is off by default
# The rules whose outcome depends on the theme or on the width.
LOOKS = {"runOnly": ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "target-size"]}
VIOLATIONS = """async ([part, options]) => {
    if (!window.axe) loadAxe();
    await new Promise(requestAnimationFrame);
    for (const change of document.getAnimations()) if (change instanceof CSSTransition) change.finish();
    const { violations } = await axe.run(part ?? document, { ...options, preload: false, resultTypes: ["violations"] });
    return violations.flatMap(({ id, nodes }) => nodes.map((at) => `${id} in ${at.target}: ${at.failureSummary}`));
}"""
# The browser restyles a page at once, but tells its scripts of a new theme some frames later.
TRACK_THEME = """{
    const query = matchMedia("(prefers-color-scheme: dark)");
    const note = ({ matches }) => (window.announcedTheme = matches ? "dark" : "light");
    note(query);
    query.addEventListener("change", note);
}"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
BROKEN_WORDS = """() => {
    const [broken, range] = [new Set(), new Range()];
    for (const cell of document.querySelectorAll("td")) {
        const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
        while (cell.clientWidth < 120 && texts.nextNode()) {
            for (const word of texts.currentNode.data.matchAll(/[a-z]{2,12}/gi)) {
                range.setStart(texts.currentNode, word.index);
                range.setEnd(texts.currentNode, word.index + word[0].length);
                if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.add(word[0]);
            }
        }
    }
    return [...broken];
}"""
CHARTS_FIT = """() => [...document.querySelectorAll(".chart")].every(
    (chart) => !chart.clientWidth || chart.querySelector(".main-svg").clientWidth <= chart.clientWidth + 1
)"""


class Tab:
    def __init__(self, page):
        self.page, self.problems, self._status = page, [], 200
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.add_init_script(f"window.loadAxe = function () {{ {AXE_SCRIPT}\n}}")
        page.add_init_script(TRACK_THEME)
        page.on("pageerror", self._note)
        page.on("console", self._read_console)

    def _note(self, problem):
        self.problems.append(f"{self.page.url}: {problem}")

    def _read_console(self, message):
        """The browser also reports there what the content security policy refuses."""
        if message.type in ("error", "warning") and f"a status of {self._status}" not in message.text:
            self._note(message.text)

    def audit(self, *urls, status=200):
        for url in urls:
            self._status = status
            assert self.page.goto(url).status == status, url
            self.audit_as_it_is()

    def audit_as_it_is(self, part=None):
        """Light on a laptop, then dark on a phone."""
        page = self.page
        page.wait_for_load_state()
        expect(page.locator(UNFINISHED)).to_have_count(0)
        self._check(part, EVERY_RULE)
        self._show(PHONE, "dark")
        self._check(part, LOOKS)
        self._show(LAPTOP, "light")

    def _show(self, size, theme):
        self.page.set_viewport_size(size)
        self.page.emulate_media(color_scheme=theme)
        self.page.wait_for_function("theme => window.announcedTheme === theme", arg=theme)

    def _check(self, part, rules):
        self.page.wait_for_function(CHARTS_FIT)
        for violation in self.page.evaluate(VIOLATIONS, [part, rules]):
            self._note(violation)
        if pixels := self.page.evaluate(OVERFLOW):
            self._note(f"{pixels} px too wide")
        if words := self.page.evaluate(BROKEN_WORDS):
            self._note(f"a column is so narrow that it breaks words: {words}")
