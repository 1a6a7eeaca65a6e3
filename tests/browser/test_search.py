import csv
import re
import subprocess
from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.browser.locators import count_injected_elements, get_button, get_link
from tests.browser.shop import SPECIAL_ID, make_payment
from tests.support.programs import require_program
from tests.support.waiting import wait_until_archived

SPREADSHEET_TEXTS = [
    "=1+1",
    "+A1",
    "-2+3",
    "@SUM(1)",
    "\t=2+2",
    "007",
    "1E5",
    "1234567890123456789",
    "é;=3,4",
]
TABLE, OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))


def download_csv(page):
    with page.expect_download() as download:
        get_button(page, "Export CSV").click()
    return download.value


def test_search_by_id_key_and_rule_is_kept_in_url(page, workbench_url):
    page.goto(f"{workbench_url}search")
    rows = page.locator("#results tbody th")
    expect(rows).to_have_count(25)
    assert count_injected_elements(page) == 0
    page.keyboard.press("/")
    page.keyboard.type("p8 \n")
    expect(page.locator("#payment-id")).to_have_text("p8")
    page.go_back()

    page.get_by_label("Value").fill(" c0 ")
    get_button(page, "Search").click()
    expect(rows.first).to_have_text("p324")
    get_link(page, "Older").click()
    expect(rows).to_have_text(["p24", "p12", "p0"])
    get_link(page, "p12").click()
    expect(page.locator("#payment-id")).to_have_text("p12")
    page.go_back()
    expect(rows).to_have_text(["p24", "p12", "p0"])

    page.get_by_label("Rule", exact=True).fill("amount > 100 or country == 'FR'")
    page.get_by_label("To", exact=True).fill("2024-03-06")
    get_button(page, "Search").click()
    expect(rows).to_have_text(["p48", "p24", "p0"])
    exported_rows = csv.DictReader(download_csv(page).path().read_text("utf-8-sig").splitlines())
    assert [row["id"] for row in exported_rows] == ["p0", "p24", "p48"]

    page.get_by_label("Rule", exact=True).fill("amount > 'x'")
    get_button(page, "Search").click()
    expect(page.locator("#results mark")).to_contain_text("'x'")
    page.goto(f"{workbench_url}payment?id=nobody")
    expect(page.locator("#content")).to_contain_text("No payment with this id is stored.")
    predict_url = workbench_url.replace("workbench#s/", "v1/streams/s/predict")
    assert page.request.post(predict_url, data={"id": "invalid", "x": {}, "unit": 1}).status == 422
    page.goto(f"{workbench_url}payment?id=invalid+")
    expect(page.locator("#content")).to_contain_text(re.compile("was rejected: .*unknown field `unit`"))


def test_key_with_quotes_and_markup_finds_its_payments(page, workbench_url, shop_client):
    shop_client.send(
        "s", make_payment("other", 5, card_id=shop_client.event("s", SPECIAL_ID)["x"]["card_id"])
    )
    wait_until_archived(shop_client, "s")
    page.goto(f"{workbench_url}payment?id=other")
    page.locator(".key tbody a").click()
    expect(page.locator(".key tbody th")).to_have_text(["other"])
    assert page.locator("#payment-id").text_content() == SPECIAL_ID
    assert count_injected_elements(page) == 0


def test_segments_by_week_and_feature(page, workbench_url):
    page.goto(f"{workbench_url}segments")
    names = page.locator("#results tbody th")
    expect(names).to_have_count(3)
    expect(page.locator("#results tr", has_text="week of 2024-03-11").locator("td").first).to_contain_text(
        "168"
    )
    page.get_by_label("By feature").select_option("country")
    page.get_by_label("By period").select_option("none")
    get_button(page, "Show").click()
    expect(names).to_have_text(["US", "BR"])
    row = page.locator("#results tr", has_text="BR")
    expect(row.locator("[data-label=frauds]")).to_have_text("42100.0% of labelled")
    expect(row.locator("[data-label=missed]")).to_have_text("8,400")
    get_link(page, "BR").click()
    expect(page.locator("#results tbody th").first).to_have_text("p328")


def test_exports_stay_text_in_libreoffice(page, workbench_url, shop_client, tmp_path):
    """Each id must be a text cell with its own characters, after at most an apostrophe."""
    shop_client.send("s", [make_payment(text, 1, memo=text) | {"y": True} for text in SPREADSHEET_TEXTS])
    wait_until_archived(shop_client, "s")
    page.goto(f"{workbench_url}search?where=amount==1")
    download_csv(page).save_as(tmp_path / "events.csv")
    page.goto(workbench_url.replace("workbench#s/", "dashboard#s?tab=logs"))
    download_csv(page).save_as(tmp_path / "mistakes.csv")
    command = [require_program("soffice"), f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"]
    command += ["--infilter=CSV:44,34,76"]  # commas, quotes and UTF-8, in place of the import dialog
    command += ["--headless", "--convert-to", "fods", "events.csv", "mistakes.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for name, column_count in (("events", 2), ("mistakes", 1)):
        cells = list(ElementTree.parse(tmp_path / f"{name}.fods").iter(f"{TABLE}table-cell"))
        assert not [cell.attrib for cell in cells if f"{TABLE}formula" in cell.attrib]
        texts = [
            "".join(cell.itertext()).strip().removeprefix("'")
            for cell in cells
            if cell.get(f"{OFFICE}value-type") == "string"
        ]
        assert {text: texts.count(text.strip()) for text in SPREADSHEET_TEXTS} == dict.fromkeys(
            SPREADSHEET_TEXTS, column_count
        )
