"""The HTML page's script, in a real browser and under the page's own Content-Security-Policy."""

import pytest

from tests.support import objects as o
from tests.support.browser import chromium

pytestmark = pytest.mark.tools

AGENT, WEB, IDLE = "DaemonSet/ops/agent", "Deployment/shop/web", "Deployment/shop/idle"
MARKUP = "</script><img src=x onerror=document.title=1>"
ERROR, WARNING = ("error", "workload-degraded"), ("warning", "no-ready-pod")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def visit(browser, in_process, dump, tmp_path):
    """Opens a command's page. Whatever a test then does, the page requests nothing and logs no error."""
    path = tmp_path / "page.html"

    def open_page(*arguments, node="a"):
        workloads = [
            o.with_pods(o.daemonset("ops/agent"), node, "b"),
            o.with_pods(o.deployment("shop/web"), node),
            o.with_pods(o.deployment("shop/idle"), "b"),
        ]
        path.write_text(in_process(*arguments, "-f", dump(o.node(node), o.node("b"), workloads), "-o=html").stdout)
        browser.open(path)
        return browser

    yield open_page
    assert (browser.requests, browser.errors) == ([path.as_uri()], [])


@pytest.fixture
def page(visit):
    return visit("check", "x:NoExecute", "--node=a")


def rows(page):
    return page.shown("#map tbody button")


def findings(page):
    return list(zip(page.shown("article h3 .key"), page.shown("article h3 small"), strict=True))


def test_unaffected_rows_are_folded_until_asked_for(page):
    assert (rows(page), page.shown("#map output")) == ([AGENT, WEB], ["2 of 3"])
    page.click(".unfold")
    assert (rows(page), page.shown("#map output")) == ([AGENT, WEB, IDLE], ["3 of 3"])
    page.click(".unfold")
    assert rows(page) == [AGENT, WEB]


@pytest.mark.parametrize(
    ("words", "shown", "found"),
    [
        ("WEB shop", [WEB], [WARNING]),
        ("idle", [IDLE], []),
        ("web agent", [], []),
        ("  ", [AGENT, WEB], [ERROR, WARNING]),
    ],
)
def test_a_search_needs_every_word_and_finds_folded_rows(page, words, shown, found):
    page.type("#search", words)
    assert (rows(page), findings(page)) == (shown, found)


def test_a_severity_filters_the_findings_and_not_the_map(page):
    page.click("input[value=error]")
    assert (findings(page), page.shown("#findings output"), rows(page)) == ([WARNING], ["1 of 2"], [AGENT, WEB])


def test_a_code_filters_the_findings(page):
    page.type("#code", "workload-deg")
    assert findings(page) == [ERROR]


def test_a_click_on_a_row_shows_its_findings_and_another_undoes_that(page):
    page.click("#map tbody tr:nth-child(2) button")
    assert (rows(page), findings(page)) == ([WEB], [WARNING])
    assert page.evaluate("document.querySelector('#findings').getBoundingClientRect().top") >= 0
    page.click("#map tbody tr:nth-child(2) button")
    assert (rows(page), findings(page)) == ([AGENT, WEB], [ERROR, WARNING])


def test_a_search_filters_the_losses(visit):
    page = visit("check", "--lose-each=node")
    page.type("#search", "idle")
    assert page.shown("#domains tbody th") == ["b"]


def test_the_page_of_coverage_filters_too(visit):
    page = visit("coverage", "x:NoExecute", "--node=a")
    assert rows(page) == [AGENT]
    page.type("#search", "web")
    assert rows(page) == []


def test_markup_in_a_name_stays_text(visit):
    page = visit("check", "--lose-each=node", node=MARKUP)
    assert MARKUP in page.shown("#domains tbody th")
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 1]
