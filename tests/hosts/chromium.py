"""Debian's Chromium, headless, with no way to the network."""

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.wait import WebDriverWait


def browser(*flags):
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                 "--window-size=1300,1000", "--host-resolver-rules=MAP * ~NOTFOUND", *flags):
        options.add_argument(flag)
    driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
    driver.set_page_load_timeout(60)
    return driver


def load(driver, path):
    driver.get("about:blank")
    driver.get(path.as_uri())
    page = driver.find_element("id", "page")
    WebDriverWait(driver, 60, 0.01).until(lambda _: page.is_displayed())
