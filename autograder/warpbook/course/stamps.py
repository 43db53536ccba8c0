"""The time of a submission, as nbgrader writes it in timestamp.txt and in the names of the exchange's folders."""

import functools
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import dateutil.parser
import dateutil.tz


def parse_stamp(text: str, home: tzinfo | None = None) -> datetime | None:
    """In UTC, with no zone. None if it is no time, or could be several. `home` is the likeliest clock."""
    words = text.split()
    zone = dateutil.tz.gettz(words[2]) if len(words) == 3 and words[2][0].isalpha() else None
    abbreviations = []

    def offset(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            abbreviations.append(name)
        return seconds

    try:
        moment = dateutil.parser.parse(" ".join(words[:2] if zone else words), tzinfos=offset)
        if abbreviations:
            offsets_in = functools.partial(_offsets, abbreviations[0], moment)
            found = offsets_in([home or UTC]) or offsets_in([dateutil.tz.tzlocal()]) or offsets_in(_all_zones())
            return moment - found.pop() if len(found) == 1 else None
        return moment.replace(tzinfo=moment.tzinfo or zone or UTC).astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None


def _offsets(abbreviation: str, clock: datetime, zones: Iterable[tzinfo]) -> set[timedelta]:
    """Of the zones that go by this name when their clocks show this time. CST is Chicago's, Havana's and China's."""
    readings = (clock.replace(tzinfo=zone, fold=fold) for zone in zones for fold in (0, 1))
    return {each.utcoffset() or timedelta() for each in readings if each.tzname() == abbreviation}


@functools.cache
def _all_zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
