"""The names that entries go by. Only the course's seed links one to a student."""

import hmac

CELL = "ranking"  # the grade id of the task cell that takes the ranking's points

_ADJECTIVES = (
    *("amber", "bold", "brisk", "calm", "clever", "coral", "eager", "fleet", "gentle", "golden", "hardy", "indigo"),
    *("jade", "keen", "lively", "lucid", "merry", "misty", "nimble", "noble", "polar", "quiet", "rapid", "scarlet"),
    *("silver", "solar", "steady", "sunny", "swift", "tidy", "violet", "witty"),
)
_ANIMALS = (
    *("badger", "bison", "crane", "dolphin", "egret", "falcon", "finch", "gecko", "heron", "ibex", "jaguar", "kestrel"),
    *("koala", "lemur", "lynx", "marten", "narwhal", "ocelot", "orca", "osprey", "otter", "panda", "petrel", "puffin"),
    *("quail", "raven", "seal", "tapir", "tern", "walrus", "wren", "zebra"),
)


def pseudonym(seed: bytes, student: str) -> str:
    digest = hmac.digest(seed, f"pseudonym of {student}".encode(), "sha256")
    number = 1000 + int.from_bytes(digest[2:6]) % 9000
    return f"{_ADJECTIVES[digest[0] % len(_ADJECTIVES)]}-{_ANIMALS[digest[1] % len(_ANIMALS)]}-{number}"
