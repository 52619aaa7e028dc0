from reader import Reader


def test_the_guide(reader: Reader) -> None:
    reader.follow(works={"serve.py", "train.py"})
