import pytest

from marchland import write_country


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect aid.csv --where sector=health --where sector=water", "'health' and 'water'"),
        ("inspect events.csv --column date", "Write ROLE=NAME"),
        ("forecast events.csv --threshold deaths=many", "with a whole number"),
        ("warn events.csv --week 2", "goes with --explain"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(command, tmp_path, line, message):
    write_country(tmp_path)
    result = command(*line.split())
    assert result.exit_code == 2
    assert message in result.output
