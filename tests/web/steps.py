"""What a person does on the page, and the files that they bring."""

import io
from pathlib import Path

from fpdf import FPDF
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect

SAMPLES = Path(__file__).parents[2] / "knowledge_base"


def ask(page, question):
    page.get_by_label("Your question").fill(question)
    page.keyboard.press("Enter")


def answered(page, question):
    """Asks, and waits until the answer is stored."""
    before = page.locator(".answer").count()
    ask(page, question)
    answer = page.locator(".answer").nth(before)
    expect(answer.get_by_role("button", name="Forget")).to_be_visible()
    expect(page.get_by_role("button", name="Ask", exact=True)).to_be_visible()
    return answer


def press(within, name):
    within.get_by_role("button", name=name).first.click()


def file(name, content):
    data = content.encode() if isinstance(content, str) else content
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def upload(page, name, content):
    page.locator("input[multiple]").set_input_files(file(name, content))


def pdf(*pages):
    made = FPDF()
    made.set_font("helvetica", size=14)
    for text in pages:
        made.add_page()
        made.multi_cell(0, 10, text)
    return bytes(made.output())


def scan(text):
    image = Image.new("RGB", (900, 200), "white")
    ImageDraw.Draw(image).text((40, 70), text, fill="black", font=ImageFont.load_default(40))
    image.save(data := io.BytesIO(), "PNG")
    return data.getvalue()
