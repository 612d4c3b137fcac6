"""What the tests ask of any page."""

import io
import re
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from pypdf import PdfReader

SCREENS = {"desktop": (1280, 720), "phone": (390, 844)}
# The text that is not set as code or as a user's name.
_PROSE = """() => { const copy = document.body.cloneNode(true);
  copy.querySelectorAll('code, bdi, script, style').forEach(one => one.remove()); return copy.textContent; }"""
_BROKEN_WORDS = """() => { const broken = [], range = document.createRange();
  for (const table of document.querySelectorAll('table:not(.facts)')) {
    const texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT);
    for (let text, seen = 0; (text = texts.nextNode()) && seen++ < 400; ) {
      if (text.parentElement.closest('.endless, code')) continue;
      for (const word of text.data.matchAll(/[A-Za-z]{2,}/g)) {
        range.setStart(text, word.index); range.setEnd(text, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => Math.round(box.top))).size > 1) broken.push(word[0]);
      }
    }
  }
  return broken; }"""


@contextmanager
def opened(browser, html, screen="desktop", **options):
    """Offline, and under the page's own security policy. It must ask for nothing, and complain of nothing."""
    width, height = SCREENS[screen]
    page = browser.new_page(viewport={"width": width, "height": height}, offline=True, **options)
    complaints = []
    page.on("request", lambda request: complaints.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.set_content(html)
    assert complaints == []
    yield page
    page.close()


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")


def violations(page):
    found = Axe().run(page).response["violations"]
    return [(one["id"], one["nodes"][0]["html"][:200], one["nodes"][0]["failureSummary"]) for one in found]


def keys_in_sentences(page):
    return set(re.findall(r"\b[a-z]+_[a-z_]+\b", page.evaluate(_PROSE)))


def broken_words(page):
    return page.evaluate(_BROKEN_WORDS)


def printed_pages(page, paper="A4"):
    return [" ".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(page.pdf(format=paper))).pages]


def check_first_screen(page, most_words=150):
    """It answers all four questions in few words beside its picture, without scrolling."""
    screen = page.locator("#first-screen")
    text = screen.inner_text()
    drawn = " ".join(screen.locator(".picture").all_inner_texts())
    assert len(text.split()) - len(drawn.split()) < most_words, text
    box = screen.locator(".choices").bounding_box()
    assert box["y"] + box["height"] <= page.viewport_size["height"]
    assert screen.locator("h3").all_inner_texts() == ["Who is harmed", "What the fix costs", "What to do"]
    return " ".join(text.split())
