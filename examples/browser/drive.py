#!/usr/bin/python3
"""Usage: drive.py SANDBOX URL

Has the sandbox's Chromium open the page, and prints its title. It needs the package websockets, and
the variables that `bulkhead env` exports.
"""

import asyncio
import json
import os
import sys
import urllib.request

import websockets.client


async def title_of(sandbox: str, page: str) -> str:
    api = os.environ["BULKHEAD_URL"]
    headers = {
        "Authorization": f"Bearer {os.environ['BULKHEAD_API_KEY']}",
        "X-Bulkhead-Sandbox": sandbox,
        "X-Bulkhead-Port": "9222",
    }
    with urllib.request.urlopen(urllib.request.Request(f"{api}/json", headers=headers)) as reply:
        tab = json.load(reply)[0]["id"]

    address = f"{api.replace('http', 'ws', 1)}/devtools/page/{tab}"
    async with websockets.client.connect(
        address, extra_headers=headers, ping_interval=None
    ) as tools:

        async def call(method: str, awaited: str | None = None, **params: str) -> str:
            await tools.send(json.dumps({"id": 1, "method": method, "params": params}))
            while (message := json.loads(await tools.recv())).get("method") != awaited:
                pass
            return str(message.get("result", {}).get("result", {}).get("value"))

        await call("Page.enable")
        await call("Page.navigate", "Page.loadEventFired", url=page)
        return await call("Runtime.evaluate", expression="document.title")


if __name__ == "__main__":
    print(asyncio.run(title_of(*sys.argv[1:])))
