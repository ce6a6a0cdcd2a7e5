"""Draws report.png, parts of a report as Chromium shows them: python docs/images/report.py REPORT.html"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

LEFT_OUT = "#unknown-section, #losses-section, #rf-pd, #rf-pd + *, #pd-time, #pd-time + *, #doa-time, #doa-time + *"

options = webdriver.ChromeOptions()
for argument in ("--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1180,2000"):
    options.add_argument(argument)
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    browser.get(Path(sys.argv[1]).resolve().as_uri())
    browser.execute_script("document.querySelectorAll(arguments[0]).forEach(part => part.remove())", LEFT_OUT)
    bottom = browser.find_element(By.ID, "occupancy").location["y"] - 20
    picture = Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB")
cropped = picture.crop((0, 0, picture.width, bottom))
cropped.quantize(256, Image.Quantize.MAXCOVERAGE).save(Path(__file__).with_suffix(".png"), optimize=True)
