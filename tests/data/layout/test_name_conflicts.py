import pytest
from dataset_builders import OBJECTS, contents, lay_out, refusal, write

TWO_SETS = "x/images/a.jpg x/labels/a.txt y/images/b.jpg y/labels/b.txt"
BOTH = "train: [x/images, y/images]\nnames: [ant, bee]"


@pytest.mark.parametrize(
    ("files", "text", "mention"),
    [
        (f"{TWO_SETS} y/labels/classes.txt=bee|ant", BOTH, "has 'bee' as class 0, but the dataset has it as 1"),
        (f'{TWO_SETS} y/data.yaml={{"names":[fish,crab]}}', BOTH, "y/data.yaml: has 'fish' as class 0"),
        (f"{TWO_SETS} y/obj.names=ant|crab", BOTH, "has 'crab' as class 1"),
        (f"{TWO_SETS} x/classes.txt y/classes.txt=fish", "train: x/images\nval: y/images\nnames: [ant, bee]", "fish"),
        ("a.jpg a.txt classes.txt=bee|ant", "train: .\nnames: [ant, bee]", "has 'bee' as class 0"),
    ],
)
def test_a_class_number_with_two_meanings_is_refused(tmp_path, files, text, mention):
    assert mention in refusal(write(lay_out(tmp_path, files) / "mine.yaml", text), skip_bad=True)


@pytest.mark.parametrize(
    "names_files",
    [
        "x/classes.txt=Ameise|Biene y/classes.txt=Ameise|Biene",  # renamed as a whole
        "y/classes.txt=ANT|Bee|wasp",
        "y/classes.txt=0|1",
        "classes.txt=bee|ant",  # the user's own names replace these
    ],
)
def test_names_that_can_only_mean_the_same(tmp_path, names_files):
    data = write(lay_out(tmp_path, f"{TWO_SETS} {names_files}") / "mine.yaml", BOTH)
    assert contents(data) == {"a.jpg": OBJECTS, "b.jpg": OBJECTS}
