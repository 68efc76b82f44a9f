"""Draw the pictures in this folder again: `python -m docs.images.make`. It needs the test extra and Chromium."""

from pathlib import Path

from PIL import Image

import cgpdg
from cgpdg.view.explorer.server import serving
from tests.view.chromium import launched, visit

FOLDER = Path(__file__).parent


def main():
    delivery, casino, late = cgpdg.example("delivery"), cgpdg.example("casino"), {"OnTime": "no"}
    cgpdg.plot(delivery.compile(), FOLDER / "graph.svg", given=late)
    cgpdg.plot(delivery.query(late), FOLDER / "posterior.png", variables=["Route", "Fuel", "Cost"])
    cgpdg.plot(casino, FOLDER / "sequence.png", rows=casino.sample(200, seed=1))
    with serving(delivery, "delivery", 0) as address, launched() as browser:
        window = {"width": 1120, "height": 600}
        page = browser.new_page(viewport=window, device_scale_factor=1.75, reduced_motion="reduce")
        visit(page, address + "#see.OnTime=no")
        page.screenshot(path=FOLDER / "explorer.png")
    for path in FOLDER.glob("*.png"):  # a palette makes each a third of the size
        Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    main()
