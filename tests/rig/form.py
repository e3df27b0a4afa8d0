"""Using the dashboard's form."""

import re


def start(page):
    page.get_by_role("button", name="Start the bisection").click()
    page.wait_for_url(re.compile(r"/bisections/\w+$"))


def fill(page, **values):
    """The repro goes last, since each field that is left asks for a preview once there is one."""
    for name in sorted(values, key=lambda name: name == "repro"):
        page.locator(f"#f-{name}").fill(values[name])
    page.keyboard.press("Tab")
