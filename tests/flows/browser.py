"""Headless Chromium, and the steps that a person takes in Prefect's UI."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, Route, expect, sync_playwright

_QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_WAIT_MS = 300_000


@contextmanager
def opened(chromium: str, outside: set[str]) -> Iterator[Page]:
    """A page that reaches only loopback. `outside` gets the other addresses that it asks for."""

    def refuse(route: Route) -> None:
        outside.add(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.set_default_timeout(_WAIT_MS)
        expect.set_options(timeout=_WAIT_MS)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        yield page


def open_deployment(page: Page, prefect_url: str, name: str) -> None:
    page.goto(f"{prefect_url}/v2/deployments")
    page.locator("a[href*='/deployments/deployment/']", has_text=name).first.click()


def open_form(page: Page, prefect_url: str) -> None:
    open_deployment(page, prefect_url, "optimize")
    page.get_by_role("button", name="Run", exact=True).first.click()
    page.get_by_role("menuitem", name="Custom run").click()


def fill(page: Page, **fields: object) -> None:
    for label, value in fields.items():
        # The label of a field with tabs, such as Shape, leads to no control.
        heading = page.get_by_text(f"{label} (Optional)", exact=True)
        heading.locator("xpath=following::*[self::input or self::textarea][1]").fill(str(value))


def add_schedule(page: Page, cron: str, **fields: object) -> None:
    """On a deployment's page. `fields` override its job's."""
    page.get_by_role("button", name="Schedule", exact=True).click()
    page.get_by_role("tab", name="Cron").click()
    page.get_by_role("dialog").get_by_label("Value").fill(cron)
    fill(page, **fields)
    page.wait_for_timeout(1000)
    with page.expect_response(lambda answer: answer.url.endswith("/schedules")) as created:
        page.get_by_role("button", name="Save").click()
    assert created.value.ok, created.value.text()


def submit(page: Page) -> str:
    """Gives the run's id."""
    page.wait_for_timeout(1000)
    with page.expect_response(re.compile("create_flow_run")) as created:
        page.get_by_role("button", name="Submit").click()
    assert created.value.ok, created.value.text()
    return created.value.json()["id"]
