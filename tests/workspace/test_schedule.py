from torchlint.workspace.schedule import Schedule


def test_files_that_a_worker_has_parsed_go_first():
    schedule = Schedule("abcdef", 2)
    assert [schedule.next_for(0, []), schedule.next_for(0, ["e", "not linted"]), schedule.next_for(0, ["a"])] == [
        0,
        4,
        1,
    ]


def test_each_file_is_given_out_once_and_an_idle_worker_helps():
    schedule = Schedule("abcdef", 2)
    assert schedule.next_for(1, ["b"]) == 1
    assert list(iter(lambda: schedule.next_for(0, []), None)) == [0, 2, 5, 4, 3]
