from warpbook.cuda.tokens import Tokens
from warpbook.errors import NotEmulated


def translate(tokens: Tokens, opening: int) -> str:
    raise NotEmulated("inline PTX")
