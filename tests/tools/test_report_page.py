"""The report's page in Chromium, driven by real mouse and key events."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from reports import ATTENTION, M4, MLP, SMOOTHING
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


@pytest.fixture(scope="module")
def several():
    return html_of(SEVERAL, "--pipeline=plan-memory")


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must throw nothing and ask for nothing."""
    problems, pages = [], []

    def open_page(html, width=1280, height=1000, **settings):
        (path := tmp_path / f"{len(pages)}.html").write_text(html)
        pages.append(page := browser.new_page(viewport={"width": width, "height": height}, **settings))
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


def pinch(page, *distances):
    page.keyboard.down("Control")
    for distance in distances:
        page.mouse.wheel(0, distance)
    page.keyboard.up("Control")
    pixels(page)


def pixels(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("document.getElementById('picture').toDataURL()")


def test_the_figures_are_those_of_the_text(show, mlp):
    page, text = show(mlp), tool("report", MLP).stdout
    total, parts = re.search(r"private memory: (\S+) bytes \((.*)\)", text).groups()
    told = page.locator("#memories table").first.inner_text().replace("bytes", "")
    assert told.split() == ["Private", "memory", total, *parts.replace(", ", " ").split()]
    before, after = re.search(r"before: .*, (\S+) bytes at.*\nafter: +(\S+)", text).groups()
    assert re.findall(r"\d[\d,]*", page.inner_text("#summary")) == [after, before]
    page.locator("#front .rows").press("End")
    assert re.findall(r"--memory-limit \d+", text)[-1] == column(page, 1, "front")[-1] and "http" not in mlp


def test_search_and_the_filter_of_the_peak(show, layers):
    page = show(layers)
    everything = pixels(page)
    page.keyboard.press("/")
    page.keyboard.type("LAYER2 fill")
    expect(page.locator("#count")).to_have_text("11 of 31 buffers")
    assert column(page, 2)[0] == "layer2: linalg.fill" and pixels(page) != everything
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
    pinch(page, -100, -100, -100)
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
        for _ in range(24):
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
    assert "offsets 0 to" not in page.inner_text("#view")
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


def test_functions_spaces_and_names_that_stay_text(show, several):
    page = show(several)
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
    assert ("take 0 bytes" if source else "no buffers") in page.inner_text("main")


def test_a_plan_of_the_first_release(show):
    page = show(html_of((ROOT / "tests" / "releases" / "394437a" / "plan.mlir").read_text()))
    for index in range(page.locator("#function option").count()):
        page.select_option("#function", index=index)
        assert column(page, 1) and "unknown" not in column(page, 1)


def test_a_narrow_window(show, mlp, several):
    for html in (mlp, several):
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


def test_does_it_fit(show):
    page = show(html_of(SMOOTHING, *M4, "--io-in-arena"))
    assert re.search(r"cortex-m4.*--io-in-arena", page.inner_text("#made-for")) and page.locator("#verdict").is_hidden()
    ram = int(re.search(r"RAM\s+([\d,]+)", page.inner_text("#memories"))[1].replace(",", ""))
    for size, flash, verdict in (
        (f"{ram:,} bytes", "", "It fits, with 0 bytes of RAM to spare"),
        (str(ram - 1), "", "It does not fit: you have 1 byte of RAM too few"),
        ("12 KiB", "1MiB", f"{ram - 12288:,} bytes of RAM too few. It fits with --stream 0"),
        ("12k", "16", "of flash too few. Nor does it with any option"),
        ("12,5k", "", '"12,5k" is not a size'),
    ):
        page.get_by_label("Your RAM").fill(size)
        page.get_by_label("Your flash").fill(flash)
        expect(page.locator("#verdict")).to_contain_text(verdict)
    expect(page.locator("#limits")).to_be_in_viewport(ratio=1)


def test_what_cannot_be_compiled_is_not_said_to_fit(show):
    page = show(html_of(ATTENTION, *M4, "--io-in-arena", "--no-advice"))
    page.get_by_label("Your RAM").fill("1MiB")
    assert "no object could be made" in page.inner_text("#verdict") and "have no bound" in page.inner_text("#notes")


def test_the_tip_follows_the_view(show, layers):
    page, tips = show(layers), []
    page.focus("#picture")
    page.mouse.move(*point(page, 0.66, 0.6))
    for keys in ([], ["]", "]", "]"], ["ArrowUp", "ArrowUp"], ["0"]):
        for key in keys:
            page.keyboard.press(key)
        tips.append(page.text_content("#tip"))
        page.mouse.move(*point(page, 0.6601, 0.6))
        assert page.text_content("#tip") == tips[-1]
    assert len(set(tips)) == 3 and tips[0] == tips[-1]


def test_a_place_is_found_in_each_memory_the_best_first(show):
    places = [("9xf32", 13), ("1xf32, 1", 1), ("2xf32", 1), ("8xf32", 2)]
    fills = (
        f'%b{i} = memref.alloc() : memref<{t}>\nlinalg.fill ins(%x : f32) outs(%b{i} : memref<{t}>) loc("a.py":{line}:0)'
        for i, (t, line) in enumerate(places)
    )
    page = show(html_of("\n".join(["func.func @main(%x: f32) {", *fills, "return }"]), "--pipeline=plan-memory"))
    page.fill("#search", "a.py:1")
    assert sorted(column(page, 1)[:2]) == ["4", "8"] and column(page, 1)[2:] == ["36"]
    assert "a.py:1:0" in page.inner_text("#buffer")
    for size, space in (("4", "space 1"), ("8", "space 0")):
        page.get_by_role("gridcell", name=size, exact=True).first.click()
        assert space in page.input_value("#arena") and space in page.inner_text("#buffer") and len(column(page, 1)) == 3


def test_the_view_moves_to_what_lives_long(show, layers, mlp):
    page = show(layers)
    whole = page.inner_text("#view")
    page.fill("#search", "layer3")
    page.locator("#buffers .rows").press("Enter")
    assert page.inner_text("#view") != whole and ops_in_sight(page)[0] > 0
    page = show(mlp)  # Its one band takes all the time.
    first, last = ops_in_sight(page)
    page.get_by_role("button", name="Peak", exact=True).click()
    peak, (start, stop) = int(re.search(r"op (\d+)", page.inner_text("#peak"))[1]), ops_in_sight(page)
    assert start <= peak <= stop and stop - start < last - first


def test_the_controls_agree_with_the_chart_after_going_back(show, several):
    page = show(several)
    page.locator("#arena").press("ArrowDown")
    page.get_by_label("Only those at the peak").click()
    page.locator("#search").press_sequentially("64x")
    page.goto("about:blank")
    page.go_back()
    pixels(page)
    is_kept = bool(page.input_value("#search"))
    assert ("space 1" in page.input_value("#arena")) == ("space 1" in page.inner_text("#buffer")) == is_kept
    assert page.is_checked("#only-peak") == is_kept


def test_the_wheel_scrolls_and_a_pinch_zooms_by_its_distance(show, layers):
    page = show(layers, height=600)
    whole = page.inner_text("#view")
    page.mouse.move(*point(page, 0.5, 0.4))
    pinch(page, -200)
    at_once = page.inner_text("#view")
    pinch(page, 200)
    assert page.inner_text("#view") == whole
    pinch(page, *[-20] * 10)
    assert page.inner_text("#view") == at_once != whole
    for distance in (60, -30):
        before = page.evaluate("scrollY")
        page.mouse.wheel(0, distance)
        page.wait_for_function(f"scrollY === {before + distance}")
    assert page.inner_text("#view") == at_once


def test_a_result_comes_into_view_in_a_short_window(show, layers):
    page = show(layers, height=360)
    page.keyboard.press("/")
    page.keyboard.type("layer1")
    for key in ("Enter", "End", "Home"):
        page.locator("#search" if key == "Enter" else "#buffers .rows").press(key)
        row, picture = page.locator("#buffers [aria-selected=true]"), page.locator("#picture")
        expect(row).to_be_in_viewport(ratio=0.9)
        expect(picture).to_be_in_viewport(ratio=0.9)
        assert row.bounding_box()["y"] >= picture.bounding_box()["y"] + picture.bounding_box()["height"] - 1


def test_a_plan_with_all_its_buffers_on_the_heap(show):
    source = """func.func private @outside(memref<50xf32>)
    func.func @main(%n: index) {
      %a = memref.alloc() {alignment = 64} : memref<50xf32>
      %b = memref.alloc() {alignment = 16} : memref<50xf32>
      affine.for %i = 0 to 3 { func.call @outside(%a) : (memref<50xf32>) -> () }
      func.call @outside(%b) : (memref<50xf32>) -> ()
      return
    }"""
    page = show(html_of(source, "--pipeline=plan-memory"))
    page.locator("#loops .rows").press("Enter")
    expect(page.locator("#loop")).to_contain_text("affine.for")
    assert sum(map(int, column(page, 1, "left-out") + column(page, 2, "left-out"))) == 480
    assert re.findall(r"\d+", page.locator("#memories table").first.inner_text()) == ["480", "400", "80"]
    assert re.findall(r"\d+", page.inner_text("#heap")) == ["400", "80", "480"]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_contrast_and_one_format_of_sizes(show, mlp, theme):
    """By WCAG 2: 4.5 for text, and 3 for shapes."""
    page = show(mlp, color_scheme=theme)

    def luminance(name):
        channels = (byte / 255 for byte in bytes.fromhex(page.evaluate(f"colour('{name}')").strip("# ")))
        linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear)) + 0.05

    texts = [(ink, ground, 4.5) for ink in ("ink", "quiet") for ground in ("paper", "panel")]
    texts += [("ink", "chosen", 4.5), ("paper", "band", 4.5), ("paper", "loop", 4.5)]
    shapes = [(shape, "panel", 3) for shape in ("buffer", "buffer-2", "peak", "band", "loop", "focus")]
    for *pair, least in texts + shapes:
        assert max(map(luminance, pair)) / min(map(luminance, pair)) >= least, pair
    assert not re.search(r"\d ?[KMG]?i?B\b", page.inner_text("main"))
