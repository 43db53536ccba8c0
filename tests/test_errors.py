from warpbook.errors import wrapped


def test_a_long_message_breaks_between_words_and_not_in_a_command_or_quoted_code():
    code = "    " + "x[i] + " * 30
    message = f"{'thread (31,0,0) ' * 5}Run `sudo apt install valgrind` now.\n{code}"
    assert wrapped(message).splitlines() == [f"{'thread (31,0,0) ' * 5}Run", "`sudo apt install valgrind` now.", code]
