"""Pillow's fonts, and its pictures with their format, their other frames and the attributes set on them."""

from __future__ import annotations

import io
import os
import sys
from weakref import WeakKeyDictionary

from jupyter_spawnsafe.objects.contents import ATOMS
from jupyter_spawnsafe.objects.ownership import package_of
from jupyter_spawnsafe.runtime.pickling.base import Call, update_attributes
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks

_SAMPLE = "Hamburg 0@"
_SOURCES = (type(None), io.BytesIO, io.BufferedReader)

_axes: WeakKeyDictionary[object, list[float]] = WeakKeyDictionary()
"""What `set_variation_by_axes` was last given for each font, which a font does not tell."""


def install(hooks: Hooks) -> None:
    hooks.after("PIL.ImageFont", _hook_fonts)


def _hook_fonts(hooks: Hooks, fonts: Any) -> None:
    hooks.wrap(fonts, "FreeTypeFont.set_variation_by_axes", _note_axes, purpose="send variable fonts")


def _note_axes(stock: Any, font: object, axes: list[float]) -> None:
    stock(font, axes)
    _axes[font] = list(axes)


def _drawn(font: Any) -> tuple[object, bytes]:
    mask = font.getmask(_SAMPLE)
    return mask.size, bytes(mask)


def _reduce_font(pickler: Any, font: Any) -> Any:
    """Pillow's own way reads the font's file object again, from its end, and forgets its variation."""
    source = getattr(font, "font_bytes", None) or os.path.abspath(font.path)
    if not hasattr(font, "font_bytes") and not os.path.exists(source):
        raise TypeError(f"the font's file {font.path!r} is no longer there")
    arguments = (type(font), source, (font.size, font.index, font.encoding, font.layout_engine))
    attributes = {name: value for name, value in vars(font).items() if name != "font"}
    if hasattr(font.path, "read") and type(font.path) is not io.BytesIO:  # It has been read, and is not used again.
        attributes["path"] = io.BytesIO(font.font_bytes)
    return instances.with_attributes(_load_font, (*arguments, _variation(font, arguments)), attributes)


def _variation(font: Any, arguments: tuple[Any, ...]) -> object:
    """The axes, or the number of the named style, with which a new font draws as this one does."""
    try:
        font.get_variation_axes()
    except (OSError, NotImplementedError):  # It has none.
        return None
    for variation in (_axes.get(font), vars(font).get("_last_variation_index"), None):  # Private: the named style.
        if _drawn(_load_font(*arguments, variation)) == _drawn(font):  # type: ignore[call-arg]
            return variation
    raise TypeError("the font's axes were set before the reducers were on, and cannot be read")


def _load_font(cls: type, source: bytes | str, options: tuple[Any, ...], variation: Any) -> Any:
    from PIL import ImageFont

    font: Any = object.__new__(cls)
    is_content = type(source) is bytes
    ImageFont.FreeTypeFont.__init__(font, io.BytesIO(source) if is_content else source, *options)  # type: ignore
    if type(variation) is list:
        font.set_variation_by_axes(variation)
    elif variation is not None:
        font.set_variation_by_name(font.get_variation_names()[variation - 1])
    return font


def _reduce_bitmap_font(pickler: Any, font: Any) -> Any:
    glyphs = vars(font).get("file")
    path = glyphs and os.path.abspath(os.path.splitext(glyphs)[0] + ".pil")
    if _drawn(_load_bitmap_font(path)) != _drawn(font):
        raise TypeError("the bitmap font's file cannot be found")
    attributes = {name: value for name, value in vars(font).items() if name != "font"}
    return instances.with_attributes(_load_bitmap_font, (path,), attributes)


def _load_bitmap_font(path: str | None) -> Any:
    from PIL import ImageFont

    if path:
        return ImageFont.load(path)
    return getattr(ImageFont, "load_default_imagefont", ImageFont.load_default)()  # The first is of Pillow 10.4.


def _reduce_picture(pickler: Any, picture: Any) -> Any:
    """Pillow's own way keeps only the pixels of one frame. A message loses the rest under fork too."""
    if not pickler.is_snapshot:
        return NotImplemented
    stored = vars(picture)
    # Private: `_fp` is the file of the other frames, and `_decoder` an object of C.
    sources = [stored.get("fp"), stored.get("_fp")]
    is_readable = all(type(each) in _SOURCES or type(each).__name__ == "DeferredError" for each in sources)
    if is_readable and package_of(type(picture)) == "PIL" and "_decoder" not in stored:
        attributes = {name: _portable(value) for name, value in stored.items() if name not in ("map", "pyaccess")}
        attributes |= dict.fromkeys(stored.keys() & {"map", "pyaccess"})  # Both only lead to the pixels.
        return instances.with_attributes(object.__new__, (type(picture),), attributes)
    state = None
    is_untouched = stored.get("_im", stored.get("im")) is None and stored.get("fp") and not picture.tell()
    if not (is_readable and is_untouched):
        state = picture.__getstate__()
    simple = {name: value for name, value in vars(picture).items() if type(value) in ATOMS}
    if state is None:
        return instances.with_attributes(_open_again, (type(picture), stored["fp"]), simple | {"info": picture.info})
    return object.__new__, (type(picture),), (state, simple), None, None, _fill_picture


def _open_again(cls: Any, file: Any) -> Any:
    file.seek(0)
    return cls(file)


def _fill_picture(picture: Any, parts: tuple[object, dict[str, Any]]) -> None:
    state, attributes = parts
    picture.__setstate__(state)
    update_attributes(picture, attributes | vars(picture))


def _portable(value: Any) -> object:
    """What stands for an attribute of a picture, which may be its pixels."""
    if type(value).__name__ != "ImagingCore":
        return value
    face = sys.modules["PIL.Image"].Image()._new(value)  # Private: nothing else reads pixels that have no picture.
    palette = None
    if value.mode in ("P", "PA"):
        mode = value.getpalettemode()
        palette = (value.getpalette(mode, mode), mode)
    return Call(_make_pixels, value.mode, value.size, face.tobytes(), palette)


def _make_pixels(mode: str, size: tuple[int, int], content: bytes, palette: tuple[bytes, str] | None) -> Any:
    from PIL import Image

    picture = Image.frombytes(mode, size, content)
    if palette is not None:
        picture.putpalette(*palette)
        picture.load()  # This hands the palette to the pixels.
    return picture.im


def _reduce_drawing(pickler: Any, drawing: Any) -> Any:
    picture = drawing._image  # Private: the picture that it draws on.
    attributes = {name: value for name, value in vars(drawing).items() if name not in ("im", "draw")}
    return instances.with_attributes(type(drawing), (picture, drawing.mode), attributes)


tables.family_reducers["PIL.Image.Image"] = _reduce_picture
tables.family_reducers["PIL.ImageFont.FreeTypeFont"] = _reduce_font
tables.reducers["PIL.ImageFont.ImageFont"] = _reduce_bitmap_font
tables.reducers["PIL.ImageDraw.ImageDraw"] = _reduce_drawing
tables.preloaded.add("PIL.Image")
