import typer

from warpbook.cli.terminal import say, show_table


def doctor() -> None:
    """Say what this machine can run, and how to get the rest."""
    from warpbook.course.doctor import findings

    found = list(findings())
    words = {"ok": "ok", "absent": "absent", "broken": "BROKEN"}
    # A cause and its cure go below the table, where a command in them is not wrapped.
    lines = [(each.topic, words[each.state], "See below." if each.state == "broken" else each.detail) for each in found]
    show_table(("What", "State", "Detail"), [lines])
    broken = [each for each in found if each.state == "broken"]
    for each in broken:
        say(f"\n{each.topic}: {each.detail}")
    if broken:
        raise typer.Exit(1)
    say("\nThis machine can run the labs. What is absent is optional.")
