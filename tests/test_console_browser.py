"""The live pages and the report, in Chromium."""

import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect, sync_playwright

from flowweir.config import Config
from flowweir.console import report as reporting
from flowweir.engine import Engine
from flowweir.flows.layout import ReadOptions
from flowweir.model.bundle import Bundle
from flowweir.scan import scan
from tests.conftest import program
from tests.records import B, conn, size_bundle, write_json
from tests.test_console import FILTERED, TOKEN, serve, varied_incidents
from tests.test_sensor_alerts import eve_alert

__all__ = ["serve"]  # A fixture.

RECORDED = files("flowweir.testbed") / "recorded.jsonl.zst"
MARKUP = "<img src=x onerror=alert(1)></title></script><script>alert(2)</script>\" ' &amp; {{ 7*7 }} $(id)"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the policy, a dialog, or a load of anything else."""
    credentials = {"username": "analyst", "password": TOKEN}
    with browser.new_context(
        http_credentials=credentials, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        yield page
    assert not faults


def scanned(path, bundle=None):
    engine = Engine(bundle or Bundle.load(None), Config().engine)
    result = scan([path], engine, ReadOptions(), None)
    return engine, result.summary, result.incidents


@pytest.fixture(params=["live", "report"])
def console(request, serve, tmp_path):
    """Gives the address of the list of a scan's incidents."""

    def address(engine, summary, incidents):
        if request.param == "live":
            return f"{serve(incidents, engine, token=TOKEN).url}/incidents"
        (path := tmp_path / "report.html").write_bytes(reporting.report(engine, summary, incidents))
        return f"{path.as_uri()}#incidents"

    return address


def shown(page, selector):
    return page.locator(f"{selector}:visible")


def fits_narrow_screens(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_mirai_log_by_keyboard(page, console, mirai):
    page.goto(console(*scanned(mirai)))
    expect(shown(page, "tbody .badge").first).to_have_text("high")
    page.keyboard.press("/")
    page.keyboard.type("123.59.209.185")
    page.keyboard.press("Enter")
    expect(shown(page, ".what")).to_have_count(1)
    page.wait_for_load_state()
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(".what:focus").count():
            break
    page.keyboard.press("Enter")
    expect(shown(page, "h1")).to_contain_text("192.168.1.195 kept trying 185.244.25.235 port 6667")
    expect(shown(page, ".stage b")).to_contain_text(["Command and control", "Impact"])
    expect(shown(page, ".sources a")).to_have_text(["192.168.1.195"])
    expect(shown(page, ".targets a")).to_contain_text(["185.244.25.235", "123.59.209.185"])
    expect(shown(page, "main")).to_contain_text("CQbwiy1AgT3g1dSQJk")
    button = shown(page, ".command:has-text('Mute retries')").first.get_by_role("button")
    button.press("Enter")
    copied = page.wait_for_function("navigator.clipboard.readText()").json_value()
    assert copied.startswith("flowweir silence add --address 192.168.1.195 --detector retries --port 6667 ")


def test_the_testbed_run(page, console):
    engine, summary, incidents = scanned(RECORDED)
    page.goto(console(engine, summary, incidents))
    expect(shown(page, ".what")).to_have_count(len(incidents))
    assert fits_narrow_screens(page)
    shown(page, ".what:has-text('swept')").click()
    expect(shown(page, ".targets li").first).to_contain_text("hosts swept")
    assert fits_narrow_screens(page)
    shown(page, ".sources a").click()
    expect(shown(page, ".what")).to_contain_text(["swept"])
    expect(page.get_by_label("Host", exact=True)).to_have_value("10.77.0.66")
    page.get_by_role("link", name="Health").click()
    expect(shown(page, ".tile:has-text('False-alarm rate') b")).to_have_text(f"{summary['far']:.2%}")
    expect(shown(page, "figure:has(polygon.training):has(polyline.current)")).to_have_count(
        len(engine.bundle.features) + 1
    )
    assert fits_narrow_screens(page)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_markup_in_a_signature_or_a_flow_id_shows_as_text(page, console, tmp_path):
    records = [eve_alert(signature=f"{MARKUP}\u202e"), conn(uid="<i>C1</i>", port=22)]
    page.goto(console(*scanned(write_json(tmp_path / "eve.json", records), size_bundle())))
    title = f"192.0.2.1 triggered {MARKUP}\\u202e on {B}"
    expect(shown(page, ".what")).to_have_text([title])
    shown(page, ".what").click()
    expect(shown(page, "h1")).to_have_text(title)
    expect(shown(page, "td.wide").first).to_have_text(title)
    expect(shown(page, "main")).to_contain_text("<i>C1</i>")
    expect(page.locator("img, i, body script")).to_have_count(0)


@pytest.fixture
def report_of(tmp_path):
    engine, summary, _ = scanned(write_json(tmp_path / "conn.json", [conn()]), size_bundle())

    def write(incidents):
        path = tmp_path / "report.html"
        path.write_bytes(reporting.report(engine, summary | {"incidents": len(incidents)}, incidents))
        return path

    return write


def test_the_report_filters_as_the_daemon_does(page, report_of):
    address = report_of(varied_incidents()).as_uri()
    for query, expected in FILTERED.items():
        page.goto(f"{address}#incidents?{query}")
        expect(shown(page, ".what"), query).to_have_text([re.compile(rf"Case {n}\b") for n in expected])
        assert page.locator("#no-match").is_visible() == (not expected)
    expect(page.locator("#left-out")).to_have_count(0)


def test_a_report_of_very_many_large_incidents_stays_small_and_says_what_it_leaves_out(page, report_of):
    hosts = [f"2001:db8:aaaa:bbbb:cccc:dddd:eeee:{n:x}" for n in range(256)]
    path = report_of([incident | {"sources": hosts} for incident in varied_incidents(3000)])
    assert path.stat().st_size < 5_000_000
    page.goto(path.as_uri())
    listed, detailed = page.locator(".what").count(), page.locator(".view").count() - 2
    assert 0 < detailed == page.locator("a.what").count() <= listed < 3000
    expect(page.locator("#left-out")).to_contain_text(
        f"pages for the worst {detailed:,} incidents, lists and searches the worst {listed:,}, "
        f"and leaves out the other {3000 - listed:,}."
    )
    page.locator("a.what").first.click()
    expect(shown(page, "main")).to_contain_text("The list is cut")


def test_a_report_without_incidents(page, report_of):
    page.goto(report_of([]).as_uri())
    expect(shown(page, ".empty")).to_contain_text("Nothing in these files added up to an incident")
