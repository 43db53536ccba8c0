"""The released labs, from a runner."""

from pathlib import Path

from warpbook.client import login
from warpbook.client.connection import Refused, Runner, connect
from warpbook.client.files import is_portable
from warpbook.client.protocol import About
from warpbook.errors import Error


def is_runner(url: str) -> bool:
    """One that the student has logged in to counts even while it is down. No token is sent."""
    try:
        server = login.address(url)
        if login.token_for(server):
            return True
        with Runner(server, None) as runner:
            runner.patience = 0
            return "service" in runner.read(About, "/api").model_fields_set
    except Error:
        return False


def fetch(target: Path, server: str | None = None) -> list[str]:
    """Fill an empty folder as the course's release/ is, and give the labs' names."""
    with connect(server) as runner:
        labs = runner.labs()
        for lab in labs:
            for name, data in runner.release(lab).files.items():
                if not is_portable(f"{lab}/{name}"):
                    raise Refused(f"{runner.server} sent a file named {lab}/{name}, which is not safe to write.")
                (target / lab / name).parent.mkdir(parents=True, exist_ok=True)
                (target / lab / name).write_bytes(data)
    return labs
