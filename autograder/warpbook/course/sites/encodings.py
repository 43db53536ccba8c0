"""The text of a file that a spreadsheet saved, in whichever encoding it chose."""

import codecs
import re
import unicodedata

from warpbook.errors import UsageError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Excel's "CSV" in Western Europe and the Americas, on a Mac, in Central Europe, and its "CSV (MS-DOS)".
_LATIN = ("cp1252", "mac_roman", "cp1250", "cp850")
_OTHERS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
_WORD = re.compile(r"(?:[A-Za-z]|[^\x00-\x7f\xa0\u2013\u2014\u2019])+")


def decode(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """The text, and a notice if its encoding was a guess."""
    known = encoding or _evident(data)
    if known:
        try:
            return data.decode(known).removeprefix("\ufeff"), ""
        except LookupError:
            raise UsageError(f"There is no encoding called {known!r}. Try cp1252, cp1250 or shift_jis.") from None
        except UnicodeError as error:
            raise UsageError(f"{name} is damaged, or is not {known}: {error}. Save it as CSV UTF-8.") from None
    guess = _guess(data)
    text = data.decode(guess, errors="replace")
    sample = next((word for word in _WORD.findall(text) if not word.isascii()), "")
    return text, (
        f"{name} is not UTF-8, so it was read as {guess}{f', which gives {sample[:40]!r}' * bool(sample)}. "
        "If that is wrong, save it as CSV UTF-8, or give --encoding."
    )


def _evident(data: bytes) -> str | None:
    if marked := next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None):
        return marked
    start = data[:200]
    for encoding, high in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if 2 * high.count(0) > len(high):
            return encoding
    try:
        data.decode()
    except UnicodeDecodeError:
        return None
    return "utf-8"


def _guess(data: bytes) -> str:
    """Detectors go by a language's letters, which says little for a list of names. Their spelling says more."""
    odd = {encoding: _odd_share(data.decode(encoding, errors="replace")) for encoding in _LATIN}
    best = min(odd, key=odd.__getitem__)
    if odd[best] < 0.5:
        return best
    import charset_normalizer

    match = charset_normalizer.from_bytes(data, cp_isolation=_OTHERS).best()
    return match.encoding if match else best


def _odd_share(text: str) -> float:
    """Of the words that are not ASCII, the share that no name in Latin letters looks like."""
    words = [word for word in _WORD.findall(text) if not word.isascii()]
    return sum(map(_is_odd, words)) / max(len(words), 1)


def _is_odd(word: str) -> bool:
    latin = all(unicodedata.name(letter, "").startswith("LATIN") and letter != "\u0192" for letter in word)
    stray_capital = not word.isupper() and any(letter.isupper() and not letter.isascii() for letter in word[1:])
    return not latin or stray_capital or re.search(r"[^\x00-\x7f]{4}|^[^\x00-\x7f]+$", word) is not None
