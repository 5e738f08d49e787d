"""Print a synthetic receipt. Each kind of shop has habits, and no shop keeps them all."""

from functools import cache
from random import Random

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN = 150, 250, 9
SHOPS = {
    "cafe": (["CAFE", "COFFEE", "BISTRO"], ["Latte", "Espresso", "Scone", "Tea", "Soup"]),
    "fuel": (["FUEL", "PETROL", "GARAGE"], ["Diesel", "Unleaded", "Oil", "Car wash"]),
    "grocery": (["MARKET", "GROCER", "FOODS"], ["Milk", "Bread", "Apples", "Rice", "Eggs", "Jam"]),
    "parking": (["PARKING", "CAR PARK"], ["Entry", "Exit", "Day rate", "Zone B"]),
    "pharmacy": (["PHARMACY", "CHEMIST"], ["Plasters", "Vitamins", "Syrup", "Lotion", "Gauze"]),
}
CLASSES = tuple(SHOPS)
LINES = {"cafe": (2, 5), "fuel": (1, 3), "grocery": (6, 10), "parking": (1, 2), "pharmacy": (2, 6)}
SHARES = (0.24, 0.18, 0.3, 0.12, 0.16)


@cache
def _word(text: str, size: int) -> Image.Image:
    font = ImageFont.load_default(size)
    mask = Image.new("L", (int(font.getlength(text)) + 2, size + 4))
    ImageDraw.Draw(mask).text((1, 0), text, 255, font, stroke_width=0.3)
    return mask


class Printer:
    def __init__(self, random: Random) -> None:
        self.random, self.y, self.ink = random, 10, random.randint(10, 80)
        self.page = Image.new("L", (WIDTH, HEIGHT + 80), random.randint(232, 255))
        self.draw = ImageDraw.Draw(self.page)

    def centre(self, text: str, size: int) -> None:
        mask = _word(text, size)
        self.page.paste(self.ink, ((WIDTH - mask.width) // 2, self.y), mask)
        self.y += size + 3

    def priced(self, text: str, cents: int, size: int = 10) -> None:
        price = _word(f"{cents / 100:.2f}", size)
        self.page.paste(self.ink, (MARGIN, self.y), _word(text, size))
        self.page.paste(self.ink, (WIDTH - MARGIN - price.width, self.y), price)
        self.y += size + 2

    def rule(self) -> None:
        for x in range(MARGIN, WIDTH - MARGIN, 6):
            self.draw.line((x, self.y + 3, x + 3, self.y + 3), self.ink)
        self.y += 7

    def logo(self, kind: str) -> None:
        x, y, ink, draw = WIDTH // 2, self.y + 14, self.ink, self.draw
        if kind == "pharmacy":
            draw.rectangle((x - 4, y - 13, x + 4, y + 13), ink)
            draw.rectangle((x - 13, y - 4, x + 13, y + 4), ink)
        elif kind == "cafe":
            draw.pieslice((x - 15, y - 22, x + 15, y + 10), 0, 180, ink)
            draw.line((x - 18, y + 12, x + 18, y + 12), ink, 2)
        elif kind == "fuel":
            draw.polygon([(x, y - 14), (x - 13, y + 13), (x + 13, y + 13)], ink)
        elif kind == "parking":
            draw.rectangle((x - 13, y - 13, x + 13, y + 13), outline=ink, width=3)
            self.page.paste(ink, (x - 7, y - 12), _word("P", 20))
        else:
            draw.ellipse((x - 22, y - 11, x + 22, y + 11), outline=ink, width=4)
        self.y += 32

    def footer(self, kind: str) -> None:
        self.y += 5
        y, draw, random = self.y, self.draw, self.random
        if kind == "grocery":
            for x in range(25, WIDTH - 25, 4):
                draw.line((x, y, x, y + 22), self.ink, random.randint(1, 3))
        elif kind == "parking":
            for x, down in ((57 + 4 * (cell % 9), y + 4 * (cell // 9)) for cell in range(81)):
                if random.random() < 0.6:
                    draw.rectangle((x, down, x + 3, down + 3), self.ink)
        elif kind == "fuel":
            draw.rectangle((MARGIN, y, WIDTH - MARGIN, y + 20), self.ink)
            self.page.paste(255, (48, y + 2), _word(f"PUMP {random.randint(1, 9)}", 14))
        else:
            for label in ("Tip", "Sign") if kind == "cafe" else ("Rx",):
                self.page.paste(self.ink, (MARGIN, y), _word(label, 11))
                draw.line((42, y + 12, WIDTH - MARGIN, y + 12), self.ink, 2)
                y += 17
            if kind == "pharmacy":
                draw.rectangle(
                    (MARGIN - 3, self.y - 2, WIDTH - MARGIN + 3, y + 10), outline=self.ink, width=2
                )
        self.y += 40


def print_receipt(kind: str, random: Random) -> Image.Image:
    def habit(kept: float) -> str | None:
        """Usually this kind's own, at times another's, at times none."""
        luck = random.random()
        return kind if luck < kept else random.choice(CLASSES) if luck > 0.975 else None

    printer, (titles, goods) = Printer(random), SHOPS[kind]
    if logo := habit(0.8):
        printer.logo(logo)
    printer.centre(random.choice(titles if random.random() < 0.8 else ["RECEIPT", "THANK YOU"]), 17)
    printer.centre(
        f"{random.randint(1, 28):02}/{random.randint(1, 12):02}  Till {random.randint(1, 4)}", 9
    )
    printer.rule()
    prices = [random.randint(10, 190) * 5 for _ in range(random.randint(*LINES[kind]))]
    for price in prices:
        printer.priced(random.choice(goods), price)
    printer.rule()
    printer.priced("TOTAL", sum(prices), 13)
    if footer := habit(0.85):
        printer.footer(footer)
    return printer.page.crop((0, 0, WIDTH, printer.y + 8))
