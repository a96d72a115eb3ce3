"""Files as people save them, and as they get damaged."""

import gzip
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linfast as lf

FORMULA = "y ~ x + g + C(k)"
CLEAN = """\
y,x,g,k,note
1.5,1020,u,10,a
2.25,,v,5,b
4,3.5,u,5,c
3.75,-4,v,10,d
7,5.5,u,10,e
6.5,6,,5,f
9,8.25,v,5,g
8,9,u,5,h
"""
LONG = "y,x,g\n" + "".join(f"{i % 17},{i % 5},{'uv'[i % 2]}\n" for i in range(30_000))


def semicolons(text):
    return text.replace(",", ";")


def each_cell(text, change):
    return "".join(",".join(map(change, line.split(","))) + "\n" for line in text.splitlines())


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


VARIANTS = {
    "semicolons": semicolons(CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": semicolons(CLEAN).replace(".", ","),
    "quoted decimal commas": each_cell(CLEAN, lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands": CLEAN.replace("1020", '"1,020"'),
    "thousands by points": semicolons(CLEAN).replace(".", ",").replace("1020", "1.020"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "blank rows": CLEAN.replace("c\n", "c\n,,,,\n") + ",,,,\n",
    "title": "Sales, by region\nExported today\n\n" + CLEAN,
    "title with separators": "Sales,,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + semicolons(CLEAN),
    "NA": CLEAN.replace(",,", ",NA,"),
    "padded": each_cell(CLEAN.replace(",,", ",NA,"), lambda cell: f" {cell}  "),
    "space after separators": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
    "line break in a cell": CLEAN.replace(",c", ',"one,\ntwo ""three"""'),
    "no last line break": CLEAN.strip(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_csv_as_people_save_it_gives_the_clean_fit(save, variant):
    right = lf.ols(FORMULA, pd.read_csv(save(CLEAN)))
    fit = lf.ols(FORMULA, save(VARIANTS[variant]))
    assert (fit.names, fit.n, fit.n_dropped) == (right.names, 6, 2)
    assert_allclose(fit.coef, right.coef, rtol=1e-13)


def test_late_fractions_and_quotes_are_read_as_such(save):
    path = save(LONG + '1000.5,2.5,"v"\n')
    assert_allclose(
        lf.ols("y ~ x + g", path).coef, lf.ols("y ~ x + g", pd.read_csv(path)).coef, rtol=1e-12
    )


def test_a_column_that_starts_late_gets_its_type(save):
    path = save(re.sub(",[uv]", ",", LONG) + "1,1,u\n3,1,v\n")
    assert_allclose(lf.ols("y ~ g", path).coef, [1, 2])


def test_dates_flags_and_long_integers(save):
    rows = [f"{k},2024-01-0{k + 1}T0{k}:00+0{k}:00,{k > 1},{17 * 10**17 + k}\n" for k in range(4)]
    path = save("y,day,flag,stamp\n" + "".join(rows))
    slopes = [lf.ols(f"y ~ {name}", path).slopes[0] for name in ("day", "flag", "stamp")]
    assert_allclose(slopes, [1 / 86400, 2, 1], rtol=1e-14)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("3.5", "oops"), "'x' holds numbers, but also 'oops'"),
        (CLEAN.replace("3.5", "35%"), "'x' holds numbers, but also '35%'"),
        (CLEAN.replace("3.5", '"3,5"'), "'x' holds numbers, but also"),
        ("y,x,g\n1,$3,u\n2,$4,v\n", r"'x' holds numbers, but also '\$3'"),
        ("y,x,g\n1,3,u\n2,n.a.,v\n3,n.a.,v\n", "'n.a.'"),
        (LONG + "1,oops,u\n", "'x' holds numbers, but line 30002 has 'oops'"),
        (LONG + '1,"2,5",u\n', "'x' holds numbers, but line 30002 has '2,5'"),
        (semicolons(LONG).replace(";4;", ";4,5;") + "1;2.5;u\n", "later row has '2.5'"),
        (
            'y,x,g\n1,"1,234",u\n2,987,v\n',
            "'1,234' may have a decimal mark or a thousands separator",
        ),
        ("y;x;g\n1;1.234;u\n2;987;v\n", "'1.234' may have"),
        (
            "y,x,g\n1,01/02/2024,u\n2,03/02/2024,v\n",
            "'01/02/2024' is not written as year-month-day",
        ),
        (LONG + "1,2", "line 30002 has fewer"),
        (CLEAN[:-6], "line 9 has fewer"),
        (CLEAN.replace(",c", ",c,c"), "line 4 has more"),
        (LONG + '1,2,"u\n3,4,v\n', "quote"),
        ("y,x,x,g\n1,2,3,u\n", "more than one column named 'x'"),
        (CLEAN + "  \n", "line 10 holds only spaces"),
        (CLEAN.replace("c\n", "c\r\n"), "line endings are mixed"),
        ("", "no header"),
        (CLEAN.replace("u", "ü").encode("latin-1"), "not utf-8"),
        ((LONG + "1,2,ü\n").encode("latin-1"), "not utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_doubtful_csv_is_an_error_that_names_the_file(save, content, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        lf.ols("y ~ x + g", save(content))


def test_options_settle_what_the_file_cannot(save):
    path = save(
        "y;x;g\n1;1.000;NA\n2;2.000;NA\n9;-;ü\n8;3.000;ü\n".encode("latin-1"), "data.export"
    )
    fit = lf.ols("y ~ x + g", lf.CSV(path, decimal=",", encoding="latin-1", missing=["-"]))
    assert (fit.names[2], fit.n_dropped) == ("g[T.ü]", 1)
    assert_allclose(fit.coef, [0, 1e-3, 5], atol=1e-14)


def test_names_of_files_and_columns_stay_text(save):
    save("y,x\n1,1\n2,1\n3,2\n", "it's 1.csv")
    path = save('y,"x\'); SELECT 1; --{}"\n1,1\n2,"2,0"\n4,4\n', "it's [1].csv")
    assert_allclose(lf.ols("y ~ .", path).coef, [0, 1], atol=1e-15)


def ipc_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("f.parquet", pd.DataFrame.to_parquet),
        ("f.feather", pd.DataFrame.to_feather),
        ("f.arrows", ipc_stream),
        ("f.csv.gz", pd.DataFrame.to_csv),
    ],
)
def test_a_cut_off_file_is_named(tmp_path, rng, name, write):
    path = tmp_path / name
    write(pd.DataFrame({"y": rng.normal(size=20_000), "x": rng.normal(size=20_000)}), path)
    assert lf.ols("y ~ x", path).n == 20_000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        lf.ols("y ~ x", path)


def test_a_changed_digit_in_a_gzipped_file_is_noticed(save):
    content = gzip.compress(LONG.encode(), compresslevel=0).replace(b"16,", b"15,", 1)
    with pytest.raises(ValueError, match=r"data.csv.gz.*CRC"):
        lf.ols("y ~ x", save(content, "data.csv.gz"))


def test_several_files_are_matched_by_name_and_faults_are_placed(save):
    first, second = save("y,x\n1,0\n3,1\n", "a.csv"), save("x;y\n2;5\n;7\n", "b.csv")
    assert_allclose(lf.ols("y ~ x", [first, second]).coef, [1, 2])
    with pytest.raises(ValueError, match=r"row 1 of '.*b.csv', column 'x'"):
        lf.ols("y ~ x", [first, second], missing="raise")
    with pytest.raises(ValueError, match=r"c.csv.*no column 'x'"):
        lf.ols("y ~ x", [first, save("y,z\n1,2\n", "c.csv")])
    with pytest.raises(FileNotFoundError, match="nothing"):
        lf.ols("y ~ x", first.parent / "nothing*.csv")
    with pytest.raises(ValueError, match="must end in"):
        lf.ols("y ~ x", save("", "book.xlsx"))
    with pytest.raises(ValueError, match="no rows"):
        lf.ols("y ~ x", save("y,x\n"))


def test_files_are_predicted_in_order(save):
    path = save(LONG + LONG[6:] * 20)
    fit = lf.ols("y ~ x + g", path)
    np.testing.assert_array_equal(fit.predict(path), fit.predict(pd.read_csv(path)))


def test_a_code_is_one_level_whatever_the_rest_of_its_file_looks_like(save):
    words, digits = save("y,g\n1,A\n2,B\n3,C\n5,12\n", "a.csv"), save("y,g\n7,12\n", "b.csv")
    fit = lf.ols("y ~ C(g)", [words, digits])
    assert len(fit.names) == 4
    assert_allclose([*fit.predict(digits), *lf.ols("y ~ g", words).predict(digits)], [6, 5])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_title_with_line_breaks_costs_no_row(save, end):
    path = save('"A title\nof three\nlines"' + end + "y,x\n1,1\n2,3\n4,4\n".replace("\n", end))
    assert_allclose(lf.ols("y ~ x", path).coef, [-1 / 7, 13 / 14])


def test_predictions_line_up_with_blank_rows(save):
    fit = lf.ols("y ~ x + k", save(CLEAN))
    assert np.isnan(fit.predict(save("x,k\n1,1\nNA,NA\n,\n2,2\n"))).tolist() == [0, 1, 1, 0]


def test_the_decimal_mark_is_not_taken_from_other_columns_or_assumed_late(save):
    with pytest.raises(ValueError, match="'1,250' may have"):
        lf.ols("y ~ x", save("y;x;version\n1;1,250;1.2\n2;2,500;1.2\n3;3,125;1.3\n"))
    with pytest.raises(ValueError, match=r"later row has '1\.200'"):
        lf.ols("y ~ x", save(semicolons(LONG) + "3;1.200;u\n"))


@pytest.mark.parametrize(
    "labels",
    [
        ["1.1", "1.10", "2"],
        ["02139", "10001", "2139"],
        ["7", "+7", "7e0"],
        [True, False],
        pd.date_range("2024", periods=2),
    ],
)
def test_labels_in_a_csv_are_those_of_its_frame(tmp_path, labels):
    frame = pd.DataFrame({"g": [*labels] * 3}).assign(y=lambda f: f.index**2.0)
    frame.to_csv(path := tmp_path / "labels.csv", index=False)
    right = lf.ols("y ~ C(g)", frame)
    assert lf.ols("y ~ C(g)", [path, path]).names == right.names
    assert_allclose(right.predict(path), right.predict(frame))
    assert f"({len(labels)} clusters)" in lf.ols("y ~ 1", path, cluster="g").summary()


def test_a_cluster_is_one_in_files_that_type_it_differently(save):
    files = [save("y,c\n1,1\n2,2\n", "a.csv"), save("y,c\n3,1\n5,A\n8,B\n", "b.csv")]
    assert "(4 clusters)" in lf.ols("y ~ 1", files, cluster="c").summary()


def test_a_stored_index_is_no_column_and_a_column_named_one_is(tmp_path, rng):
    frame = pd.DataFrame(rng.normal(size=(9, 3)), columns=["0", "1", "y"]).sort_values("y")
    (tmp_path / "deep").mkdir()
    frame.to_parquet(tmp_path / "deep" / "f.parquet")
    for data in (frame, pa.table(frame), tmp_path):
        assert lf.ols("y ~ .", data).names == ["Intercept", "0", "1"]
    assert lf.ols("y ~ `1` + abs(`1`) - 1", frame).names == ["1", "abs(`1`)"]


@pytest.mark.parametrize(
    ("cells", "refused"),
    [
        (["1.5 kg", "2 kg", "500 g"], True),
        ([f"{k}km/h" for k in range(20)], True),
        (["36 months", "60 months"], False),
        ([f"{k}th" for k in range(4, 20)], False),
        ([f"{k}{seat}" for k in range(20) for seat in "ABC"], False),
    ],
)
def test_numbers_with_a_unit_are_not_taken_for_a_category(save, cells, refused):
    path = save("y,x\n" + "".join(f"{k},{cell}\n" for k, cell in enumerate(cells * 2)))
    assert len(lf.ols("y ~ C(x)", path).names) == len(cells)
    if refused:
        with pytest.raises(ValueError, match="'x' looks like numbers with a unit"):
            lf.ols("y ~ x", path)
    else:
        assert len(lf.ols("y ~ x", path).names) == len(cells)


def test_dates_are_dates_as_keys_and_text_as_categories(save):
    days = ["2024-01-02T00:00:00Z", "2024-01-01T05:00:00Z", " NA"]
    text = "y,day\n" + "".join(f"{k},{days[k % 3]}\n" for k in range(6000))
    path = save(text)
    fit = lf.grouped("y ~ 1", path, by="day")
    assert list(fit.keys) == list(np.array(["2024-01-01T05", "2024-01-02"], "M8[us]"))
    assert_allclose(fit.predict(path)[:3], [2998.5, 2999.5, np.nan])
    assert_allclose(fit.predict({"day": fit.keys}), [2999.5, 2998.5])
    frame = pd.read_csv(path, skipinitialspace=True)
    assert_allclose(fit.predict(frame), fit.predict(path))
    assert_allclose(lf.grouped("y ~ 1", frame, by="day").predict(path), fit.predict(path))
    assert lf.ols("y ~ C(day)", path).names[1] == f"C(day)[T.{days[0]}]"
    with pytest.raises(ValueError, match="holds dates, but a later row has 'soon'"):
        lf.grouped("y ~ 1", save(text + "1,soon\n"), by="day")


def test_a_small_file_is_read_afresh_and_from_several_threads(save):
    def slope(factor):
        path = save(f"y,x\n0,0\n{factor},1\n{2 * factor},2\n", f"{factor % 4}.csv")
        os.utime(path, (0, 0))
        return lf.ols("y ~ x", path).coef[-1]

    with ThreadPoolExecutor(4) as pool:
        for factors in ([1, 2, 3, 4], [5, 6, 7, 8]):  # the same names, sizes and dates
            assert_allclose(list(pool.map(slope, factors)), factors)


def test_a_large_csv_file_gives_the_fit_of_its_parts(save):
    header, _, rows = LONG.partition("\n")
    large = save(f"{header}\n{rows * 30}", "large.csv")
    assert large.stat().st_size > 5e6
    whole, parts = (lf.ols("y ~ x + g", data) for data in (large, [save(LONG)] * 30))
    assert whole.n == parts.n == 900_000
    assert_allclose(whole.coef, parts.coef, rtol=1e-9)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_wide_file_of_decimal_commas_is_read_within_the_parsers_memory_limit(save, threads):
    rows = np.random.default_rng(0).normal(size=(2100, 300))
    frame = pd.DataFrame(rows).add_prefix("x")
    path = save(frame.to_csv(sep=";", decimal=",", index=False))
    assert path.stat().st_size > 1e7
    fit = lf.ols("x0 ~ . - 1", path, threads=threads)
    assert_allclose(fit.coef, np.linalg.lstsq(rows[:, 1:], rows[:, 0], rcond=None)[0], atol=1e-12)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_reads_a_csv_file_and_exits(save, run_python):
    program = """
        import os
        rows = lf.ols("y ~ x", sys.argv[1]).n
        if os.fork() == 0:
            sys.exit(0 if lf.ols("y ~ x", sys.argv[1]).n == rows else 1)
        print(os.wait()[1])
    """
    assert run_python(program, save(LONG)) == "0"
