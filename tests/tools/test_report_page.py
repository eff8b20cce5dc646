"""The report's page in Chromium, driven by real mouse and key events."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from reports import ATTENTION, MLP
from support import ROOT, require, tool

HOSTILE = "</script><img src=x onerror=document.title=1>{{page.js}}<!--"
SEVERAL = """
func.func @small(%x: f32) {
  %a = memref.alloc() : memref<8xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<8xf32>)
  return
}
func.func @"HOSTILE"(%x: f32) {
  %a = memref.alloc() : memref<256xf32>
  %b = memref.alloc() : memref<64xf32, 1>
  %c = memref.alloc() : memref<50xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<256xf32>) loc("HOSTILE"("HOSTILE":1:1))
  linalg.fill ins(%x : f32) outs(%b : memref<64xf32, 1>)
  linalg.fill ins(%x : f32) outs(%c : memref<50xf32>) loc("HOSTILE")
  func.call @outside(%c) : (memref<50xf32>) -> () loc("HOSTILE")
  return
}
func.func private @outside(memref<50xf32>)""".replace("HOSTILE", HOSTILE)
DATA = r'(?<=<script id="data" type="application/json">).*(?=</script>)'


def html_of(source, *options):
    return tool("report", "-", "--html", *options, stdin=source).stdout


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def mlp():
    return html_of(MLP.read_text())


@pytest.fixture(scope="module")
def layers():
    """Thirty buffers of as many sizes, which are all live at once, and then one more."""
    types = [f"memref<{16 * (i + 1)}xf32>" for i in range(30)]
    fills = [
        f'%b{i} = memref.alloc() : {t}\nlinalg.fill ins(%x : f32) outs(%b{i} : {t}) loc("layer{i}")'
        for i, t in enumerate([*types, "memref<4xf32>"])
    ]
    reads = [f"%v{i} = memref.load %b{i}[%i] : {t}" for i, t in enumerate(types)]
    lines = ["func.func @main(%x: f32, %i: index) {", *fills[:-1], *reads, fills[-1], "return }"]
    return html_of("\n".join(lines), "--pipeline=plan-memory")


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must throw nothing and ask for nothing."""
    problems, pages = [], []

    def open_page(html, width=1280, **settings):
        (path := tmp_path / f"{len(pages)}.html").write_text(html)
        pages.append(page := browser.new_page(viewport={"width": width, "height": 1000}, **settings))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def column(page, number, table="buffers"):
    return page.locator(f"#{table} .rows [role=row] > :nth-child({number})").all_inner_texts()


def ops_in_sight(page):
    first, last = re.match(r"ops ([\d,]+) to ([\d,]+)", page.inner_text("#view")).groups()
    return int(first.replace(",", "")), int(last.replace(",", ""))


def point(page, x, y):
    """Shares of the picture's width and height, as a place in the window."""
    page.locator("#picture").scroll_into_view_if_needed()
    box = page.locator("#picture").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def pixels(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("document.getElementById('picture').toDataURL()")


def test_the_figures_are_those_of_the_text(show, mlp):
    page, text = show(mlp), tool("report", MLP).stdout
    total, parts = re.search(r"a call needs (\S+) bytes: (.*)", text).groups()
    assert page.inner_text("#parts").split() == parts.replace(", ", " ").split()
    before, after = re.search(r"before: .*, (\S+) bytes at.*\nafter: +(\S+)", text).groups()
    assert re.findall(r"\d[\d,]*", page.inner_text("#summary")) == [total, after, before]
    page.locator("#front .rows").press("End")
    assert re.findall(r"--memory-limit \d+", text)[-1] == column(page, 1, "front")[-1] and "http" not in mlp


def test_search_and_the_filter_of_the_peak(show, layers):
    page = show(layers)
    everything = pixels(page)
    page.keyboard.press("/")
    page.keyboard.type("LAYER2 fill")
    expect(page.locator("#count")).to_have_text("11 of 31 buffers")
    assert column(page, 2)[-1] == "layer2: linalg.fill" and pixels(page) != everything
    page.keyboard.type("?")
    assert not column(page, 1) and page.locator("#buffer").is_hidden()
    page.fill("#search", "")
    page.get_by_label("Only those at the peak").click()
    expect(page.locator("#count")).to_have_text("30 of 31 buffers")


def test_sorting(show, layers):
    page = show(layers)
    assert column(page, 1)[:2] == ["1,920", "1,856"]
    page.locator("#buffers").get_by_role("button", name="Bytes").click()
    assert column(page, 1)[:3] == ["16", "64", "128"]
    page.locator("#buffers").get_by_role("button", name="Computed by").press("Enter")
    assert column(page, 2)[:12] == [f"layer{i}: linalg.fill" for i in range(12)]
    expect(page.locator("#buffers [aria-sort=ascending]")).to_have_text("Computed by")


def test_the_table_and_the_picture_are_linked(show, layers):
    page = show(layers)
    before, whole = pixels(page), ops_in_sight(page)
    page.get_by_role("gridcell", name="layer25: linalg.fill").click()
    assert "layer25" in page.inner_text("#buffer") and pixels(page) != before

    page.fill("#search", "layer30")
    page.locator("#buffers .rows [role=row]").dblclick()
    assert ops_in_sight(page)[0] > whole[1] - 10
    page.get_by_role("button", name="Show all").click()
    page.mouse.move(*point(page, 0.66, 0.4))
    name = page.inner_text("#tip").splitlines()[0]
    page.mouse.click(*point(page, 0.66, 0.4))
    expect(page.locator("#buffers [aria-selected=true]")).to_contain_text(name)
    assert name in page.inner_text("#buffer") and "layer30" not in name and not page.input_value("#search")


def test_zoom_and_pan_by_mouse(show, layers):
    page = show(layers)
    whole = ops_in_sight(page)
    page.mouse.move(*point(page, 0.5, 0.4))
    for _ in range(3):
        page.mouse.wheel(0, -100)
    expect(page.locator("#view")).not_to_contain_text(f"ops {whole[0]} to")
    zoomed, chosen = ops_in_sight(page), page.inner_text("#buffer")
    page.mouse.down()
    page.mouse.move(*point(page, 0.2, 0.4), steps=4)
    page.mouse.up()
    assert whole[0] < zoomed[0] < ops_in_sight(page)[0] and page.inner_text("#buffer") == chosen


def test_by_keyboard_alone(show, layers):
    page = show(layers)
    whole = ops_in_sight(page)

    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#picture")
    for key in "+++":
        page.keyboard.press(key)
    zoomed = ops_in_sight(page)
    page.keyboard.press("ArrowLeft")
    assert whole[0] < ops_in_sight(page)[0] < zoomed[0]
    page.keyboard.press("]")
    assert "offsets 0 B" not in page.inner_text("#view")
    page.keyboard.press("0")
    assert ops_in_sight(page) == whole

    tab_to("#buffers .rows")
    for key, layer in (("ArrowDown", 28), ("PageDown", 18), ("Home", 29), ("End", 30)):
        page.keyboard.press(key)
        assert f"layer{layer}:" in page.inner_text("#buffer")
        expect(page.locator("#buffers [aria-selected=true]")).to_be_in_viewport()
    page.keyboard.press("Enter")
    assert ops_in_sight(page) != whole


def test_a_band_at_the_shape_that_is_asked_for(show):
    page = show(html_of(ATTENTION, "--at", "tokens=500"))
    assert "tokens = 500" in page.inner_text("#notes") and "--max-shape 0=500x16" in page.inner_text("#advice")
    assert "32,000" in column(page, 1) and column(page, 2, "loops")[0].startswith("band of")
    page.mouse.move(*point(page, 0.8, 0.01))
    expect(page.locator("#tip")).to_contain_text("band: linalg.matmul")
    assert "reads all of it for each tile" in page.inner_text("#loop")


def test_functions_spaces_and_names_that_stay_text(show):
    page = show(html_of(SEVERAL, "--pipeline=plan-memory"))
    assert page.locator("#function option").all_inner_texts() == [f"@{HOSTILE}", "@small"]
    assert HOSTILE in page.inner_text("#buffer") and HOSTILE in page.inner_text("#left")
    assert "may keep a pointer" in page.inner_text("#left") and column(page, 1, "left-out") == ["200"]
    page.mouse.move(*point(page, 0.5, 0.4))
    assert HOSTILE in page.inner_text("#tip") and not page.locator("img").count() and page.title() != "1"
    page.locator("#arena").press("ArrowDown")
    assert "space 1" in page.input_value("#arena") and column(page, 3) == ["memref<64xf32, 1>"]
    page.locator("#function").press("ArrowDown")
    assert column(page, 1) == ["32"] and page.locator("#left-section").is_hidden()


@pytest.mark.parametrize("source", ["", "func.func @main() { return }"])
def test_a_program_without_buffers(show, source):
    page = show(html_of(source))
    assert not page.locator("#picture").is_visible()
    assert ("0 bytes in all" if source else "no buffers") in page.inner_text("main")


def test_a_plan_of_the_first_release(show):
    page = show(html_of((ROOT / "tests" / "releases" / "394437a" / "plan.mlir").read_text()))
    for index in range(page.locator("#function option").count()):
        page.select_option("#function", index=index)
        assert column(page, 1) and "unknown" not in column(page, 1)


def test_a_narrow_window(show, mlp):
    for html in (mlp, html_of(SEVERAL, "--pipeline=plan-memory")):
        page = show(html, width=320)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert page.locator("#buffers .rows .main").first.bounding_box()["width"] > 120


def test_the_dark_theme(show, mlp):
    def brightness(selector, part):
        value = page.locator(selector).evaluate(f"node => getComputedStyle(node).{part}")
        return sum(map(int, re.findall(r"\d+", value)[:3])) / 3

    page = show(mlp, color_scheme="light")
    light = pixels(page)
    assert brightness("body", "backgroundColor") > 200 > 60 > brightness("body", "color")
    page.emulate_media(color_scheme="dark")
    assert brightness("body", "backgroundColor") < 60 < 150 < brightness("#keys", "color")
    page.wait_for_function("light => document.getElementById('picture').toDataURL() !== light", arg=light)


def test_twenty_thousand_buffers_make_no_more_elements(show, layers):
    data = json.loads(re.search(DATA, layers)[0])
    (arena,) = data["arenas"]
    some = arena["buffers"]
    arena["buffers"] = [some[i % 30] | {"name": f"layer{i}", "live": [[i, i + 9]]} for i in range(20_000)]
    few, page = show(layers), show(re.sub(DATA, lambda _: json.dumps(data).replace("<", "\\u003c"), layers))
    assert page.locator("*").count() == few.locator("*").count()
    page.locator("#buffers .rows").hover()
    page.mouse.wheel(0, 10**7)
    expect(page.locator("#buffers [aria-rowindex='20001']")).to_be_in_viewport()
    page.locator("#search").press_sequentially("layer19999")
    expect(page.locator("#count")).to_have_text("1 of 20,000 buffers")
    page.locator("#buffers .rows").press("Enter")
    assert ops_in_sight(page)[0] > 19_980
