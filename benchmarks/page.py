"""How quick the report's page is with 20,000 buffers and as many loops. Also the README's picture, as plan.png."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import models
from playwright.sync_api import sync_playwright
from shapes import SHAPES

_DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
ACTIONS = {
    "zoom": ("#picture", "+"),
    "pan": ("#picture", "ArrowLeft"),
    "search": ("#search", "m"),
    "sort by name": ("#buffers .main button >> nth=0", "Enter"),
    "go to the last row": ("#buffers .rows", "End"),
}


def report(source, *options, text=None):
    command = [Path(sys.executable).with_name("bufplan-report"), source, "--html", path := models.OUT / "page.html"]
    subprocess.run([*command, *options], cwd=models.ROOT, input=text, text=True, stdout=subprocess.DEVNULL, check=True)
    return path.as_uri()


def timed(page, what, action, argument):
    start = time.perf_counter()
    action(argument)
    page.evaluate(_DRAWN)
    models.row(what, f"{1000 * (time.perf_counter() - start):.0f}")


def main():
    models.header("Until it is drawn", "ms")
    with models.unless_unavailable("any"), sync_playwright() as driver:
        if not (chromium := shutil.which("chromium")):
            raise models.Unavailable("needs chromium")
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1100, "height": 800})
        timed(page, "load", page.goto, report("-", "--pipeline=plan-memory", text=SHAPES["loops"](100_000)))
        for what, (selector, key) in ACTIONS.items():
            page.focus(selector)
            timed(page, what, page.keyboard.press, key)

        chip = "--target", "thumbv7em-none-eabihf", "--cpu", "cortex-m4", "--io-in-arena"
        page.goto(report("examples/cortex_m/model.tflite", *chip))
        page.fill("#ram", "2KiB")
        page.evaluate(_DRAWN)
        clip = {"x": 0, "y": 0, "width": 1100, "height": page.locator("#keys").bounding_box()["y"] - 8}
        page.screenshot(path=models.OUT / "plan.png", full_page=True, clip=clip)


if __name__ == "__main__":
    main()
