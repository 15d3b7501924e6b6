"""Small images, encoded by Pillow."""

from io import BytesIO

from PIL import Image

from fuzzgen.proposers.search.stock.model import Format, make_format

SIZE = (21, 14)  # not square, and not a multiple of a JPEG block or of a BMP row's padding


def image_formats() -> list[Format]:
    colour = _picture()
    grey = colour.convert("L")
    palette = colour.quantize(16)
    one_bit = colour.convert("1")
    transparent = colour.copy()
    transparent.putalpha(grey)
    second_frame = palette.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    png: dict[str, str | bytes] = {
        "a colour picture": _encode(colour, "PNG", compress_level=0),
        "transparency": _encode(transparent, "PNG"),
        "a palette": _encode(palette, "PNG"),
        "16-bit grey": _encode(Image.frombytes("I;16", (8, 8), grey.tobytes()[:128]), "PNG"),
    }
    jpeg: dict[str, str | bytes] = {
        "a colour picture": _encode(colour, "JPEG", quality=90),
        "progressive scans": _encode(colour, "JPEG", progressive=True, comment="harbour"),
        "shades of grey": _encode(grey, "JPEG"),
    }
    gif: dict[str, str | bytes] = {
        "a colour picture": _encode(colour.quantize(64), "GIF"),
        "an animation": _encode(palette, "GIF", save_all=True, append_images=[second_frame], duration=20, loop=1),
        "transparency": _encode(palette, "GIF", transparency=0),
    }
    bmp: dict[str, str | bytes] = {"a colour picture": _encode(colour, "BMP"), "one bit": _encode(one_bit, "BMP")}
    ppm: dict[str, str | bytes] = {
        "a colour picture": _encode(colour, "PPM"),
        "shades of grey": _encode(grey, "PPM"),
        "plain text": "P3\n# four pixels\n2 2\n15\n15 0 0  0 15 0\n0 0 15  7 7 7\n",
    }
    return [
        make_format("PNG", ".png", ["png", "image file", "image files"], png),
        make_format("JPEG", ".jpg .jpeg", ["jpeg", "jpg"], jpeg),
        make_format("GIF", ".gif", ["gif", "gifs"], gif),
        make_format("BMP", ".bmp", ["bmp"], bmp),
        make_format("PPM", ".ppm .pnm", ["ppm", "pnm", "pgm", "netpbm"], ppm),
    ]


def _picture() -> Image.Image:
    """Returns a gradient with a white and a black block, which no flip or rotation leaves unchanged."""
    width, height = SIZE
    pixels = b"".join(bytes((x * 12, y * 19, 255 - x * y % 256)) for y in range(height) for x in range(width))
    picture = Image.frombytes("RGB", SIZE, pixels)
    picture.paste((255, 255, 255), (2, 2, 8, 6))
    picture.paste((0, 0, 0), (12, 7, 16, 13))
    return picture


def _encode(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
