"""A web server, and a client that asks it for a missing page again and again. It leaks with aiohttp 3.10.10."""

import asyncio

from aiohttp import ClientSession, web


@web.middleware
async def add_header(request, handler):
    response = await handler(request)
    response.headers["X-Served-By"] = "gateway"
    return response


async def main():
    runner = web.AppRunner(web.Application(middlewares=[add_header]))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as client:
        for _ in range(3000):
            async with client.get("/favicon.ico") as response:
                await response.read()
            await asyncio.sleep(0.01)
    await runner.cleanup()


asyncio.run(main())
