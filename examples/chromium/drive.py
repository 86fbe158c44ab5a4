#!/usr/bin/python3
"""Usage: drive.py SANDBOX URL PICTURE

Opens a page in the sandbox's Chromium, through the port proxy, prints its text and takes a picture.
It needs Playwright, without its browsers, and: eval "$(sudo bulkhead env)"
"""

import os
import sys

from playwright.sync_api import sync_playwright

sandbox, url, picture = sys.argv[1:]
headers = {
    "X-API-Key": os.environ["BULKHEAD_API_KEY"],
    "X-Bulkhead-Sandbox": sandbox,
    "X-Bulkhead-Port": "9222",
}
with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(
        os.environ["BULKHEAD_URL"], headers=headers, timeout=0
    )
    page = browser.new_page()
    page.set_default_timeout(0)
    page.goto(url)
    print(page.inner_text("body"))
    page.screenshot(path=picture)
    browser.close()
