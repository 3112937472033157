from functools import cache

import ganmark
import stitchmark
from stitchmark.imagefile import read_pixels
from stitchmark.secret import SecretKey

MESSAGE = 0xC0FFEE42
PHOTO = read_pixels(stitchmark.sample_path().with_name("coffee.jpg"))


def secret_number(number):
    return stitchmark.Secret((SecretKey(number.to_bytes(32)),))


SECRET = secret_number(1)


@cache
def marked_photo(message=MESSAGE, refine=False):
    return ganmark.mark(PHOTO, SECRET, message, refine)
