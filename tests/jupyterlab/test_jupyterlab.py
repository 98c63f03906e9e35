"""In a real JupyterLab. Screenshots go to the folder that SCREENSHOTS names, if it is set."""

import os
import re
from pathlib import Path

import pytest

from tests import harness

FAULTY = [
    """import multiprocessing as mp

class Scaler:
    def __init__(self, factor):
        self.steps = [abs, lambda x: x * factor]

    def run(self, x):
        return [step(x) for step in self.steps]""",
    """scaler = Scaler(3)
if __name__ == "__main__":
    worker = mp.Process(target=scaler.run, args=(-2,))""",
    "%load_ext jupyter_spawnsafe\n%spawncheck",
]
MARKUP = "<img src=x onerror='document.title=1'><script>document.title=1</script> $a^2$ **b** </pre>"

# The colour of each run of text, and the backgrounds behind it from the outside in.
COLOURS = """report => [...report.querySelectorAll('*')]
    .filter(element => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim()))
    .map(element => {
        const behind = [], style = getComputedStyle(element);
        for (let e = element; e; e = e.parentElement) behind.unshift(getComputedStyle(e).backgroundColor);
        return [element.textContent, style.color, +style.opacity, behind];
    })"""


def command(page, name, **arguments):
    page.evaluate(
        "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args); }", [name, arguments]
    )


def run_all(page):
    command(page, "notebook:run-all-cells")
    report = page.locator(".jp-CodeCell").last.locator(".spawnsafe-report")
    report.wait_for()
    return report


def contrast(colour, opacity, backgrounds):
    """As WCAG defines it."""

    def over(below, css, opacity=1.0):
        red, green, blue, alpha = [*map(float, re.findall(r"[\d.]+", css)), 1.0][:4]
        return [
            new * alpha * opacity + old * (1 - alpha * opacity)
            for old, new in zip(below, (red, green, blue), strict=True)
        ]

    def luminance(channels):
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in (c / 255 for c in channels)]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    paper = [255.0] * 3
    for background in backgrounds:
        paper = over(paper, background)
    dark, light = sorted([luminance(paper), luminance(over(paper, colour, opacity))])
    return (light + 0.05) / (dark + 0.05)


def photograph(page, name, clip=None):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, name), clip=clip)


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_the_report_can_be_read(open_notebook, theme):
    page = open_notebook(f"{theme}.ipynb", [*FAULTY, "exec(str())\n%spawncheck"])
    command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
    page.locator(f'body[data-jp-theme-name="JupyterLab {theme}"]').wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    report = run_all(page)
    photograph(page, f"{theme.lower()}.png")
    top, bottom = (page.locator(".jp-CodeCell").nth(index).bounding_box() for index in (0, 2))
    photograph(page, f"readme-{theme.lower()}.png", top | {"height": bottom["y"] + bottom["height"] - top["y"] - 4})
    text = report.inner_text()
    assert "unpicklable-lambda" in text and "cell 1, line 5" in text and "lambda x: x * factor" in text
    assert "warning" in text
    assert [words for words, *colours in report.evaluate(COLOURS) if contrast(*colours) < 4.5] == []
    assert report.evaluate("report => report.scrollWidth <= report.clientWidth")


def test_markup_stays_text(open_notebook):
    page = open_notebook("markup.ipynb", [f'steps = {{"<b>": lambda: "{MARKUP}"}}', f"{FAULTY[2]} steps"])
    report = run_all(page)
    page.wait_for_timeout(2000)  # For MathJax, which typesets later.
    photograph(page, "markup.png")
    assert MARKUP in report.inner_text()
    assert report.locator("img, script, mjx-container").count() == 0
    assert page.title() != "1"


def test_the_export_menu_downloads_a_script_that_runs(open_notebook, tmp_path):
    page = open_notebook(
        "menu.ipynb", [FAULTY[0], "with mp.Pool(1) as pool:\n    print(pool.map(Scaler(3).run, [-2]))"]
    )
    page.get_by_role("menuitem", name="File", exact=True).click()
    page.locator(".lm-Menu-itemLabel", has_text="Save and Export Notebook As").click()
    entry = page.locator(".lm-Menu-itemLabel", has_text=re.compile("spawn", re.I))
    entry.hover()
    photograph(page, "menu.png")
    with page.expect_download() as download:
        entry.click()
    assert download.value.suggested_filename == "menu.py"
    download.value.save_as(tmp_path / "menu.py")
    assert harness.run_script(tmp_path / "menu.py").ok() == "[[2, -6]]\n"


def test_tab_completes_the_magics_and_their_options(open_notebook):
    page = open_notebook("tab.ipynb", [FAULTY[2]])
    run_all(page)
    command(page, "notebook:insert-cell-below")
    editor = page.locator(".jp-Cell .cm-content").nth(1)
    editor.click()
    for typed, completed in [("%spawnch", "%spawncheck"), (" --ver", "%spawncheck --verify")]:
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
        page.locator(".jp-Completer-item:visible").or_(editor.filter(has_text=completed)).first.wait_for()
        if editor.inner_text() != completed:
            page.keyboard.press("Enter")
        assert editor.inner_text() == completed
