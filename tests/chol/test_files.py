"""Reading matrices as people save them: the right values, or a message with the cause and the place."""

import gzip
import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from chol import InputError
from chol.files import ReadOptions, describe_asymmetry, read_matrix, write_matrix

pytestmark = pytest.mark.filterwarnings("error")

A = [[4.5, -1.25], [-1.25, 1250.5]]
MARKET = "%%MatrixMarket matrix coordinate real symmetric\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="m.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(path, ReadOptions(**options))

    return read


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def header_only(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def octave(kind, body, name="A", nnz=None):
    count = f"# nnz: {nnz}\n" if nnz else ""
    return f"# name: {name}\n# type: {kind}\n{count}# rows: 2\n# columns: 2\n{body}\n\n\n"


TABLES = {
    "lower triangle": "4.5\n-1.25 1250.5",
    "lower triangle, in a sheet": "Run 7\n;a;b\na;4,5;\nb;-1,25;1250,5\nn;40",
    "lower triangle, after its size": "2\n4.5\n-1.25 1250.5",
    "lower triangle, from pandas": ",3,7\n3,4.5,\n7,-1.25,1250.5",
    "upper triangle": ",a,b\na,4.5,-1.25\nb,,1250.5",
    "a footer that makes a step": "a,4.5,-1.25\nb,-1.25,1250.5\nn,40,days",
    "size, then entries": "2\n4.5\n-1.25\n-1.25\n1250.5",
    "sizes, then entries on a line": "2 2\n4.5 -1.25 -1.25 1250.5",
    "percentages": ",a,b\r\na,450%,-125.0%\r\nb,-125%,125050%\r\n",
    "percentages in French": "450 %;-125,0\xa0%\n-125 %;125 050 %",
    "percentages as labels": "Level 95%\n,5%,95%\n5%,4.5,-1.25\n95%,-1.25,1250.5",
    "pandas, any whole labels": ",7,3\n7,4.5,-1.25\n3,-1.25,1250.5",
    "pandas, any whole labels, no index": "7,3\n4.5,-1.25\n-1.25,1250.5",
    "pandas, any whole labels, no header": "7,4.5,-1.25\n3,-1.25,1250.5",
    "pandas, any whole labels, printed": "      7        3\n7  4.50    -1.25\n3 -1.25  1250.50",
    "Octave": "# Created by Octave\n" + octave("matrix", " 4.5 -1.25\n -1.25 1250.5"),
    "Octave, sparse": octave("sparse matrix", "1 1 4.5\n2 1 -1.25\n1 2 -1.25\n2 2 1250.5", nnz=4),
    "Octave, among others": "# name: n\n# type: scalar\n7\n\n" + octave("matrix", "4.5 -1.25\n-1.25 1250.5"),
    "comments like Octave's": "# name: K\n# type: covariance matrix\n4.5 -1.25\n-1.25 1250.5",
    "a common factor": "A =\n\n   1.0e+03 *\n\n    0.0045   -0.00125\n   -0.00125    1.2505\n",
    "a label that looks missing": ",NA,EU\nNA,4.5,-1.25\nEU,-1.25,1250.5\n",
    "plain": "4.5,-1.25\n-1.25,1250.5",
    "BOM and CRLF": "\ufeff4.5,-1.25\r\n-1.25,1250.5\r\n",
    "CR and blank lines": "\r4.5, -1.25\r  \r-1.25, 1250.5\r,\r",
    "UTF-16": "\ta\tb\r\na\t4.5\t-1.25\r\nb\t-1.25\t1250.5".encode("utf-16"),
    "Windows letters": ";é;ü\né;4,5;-1,25\nü;-1,25;1.250,5".encode("cp1252"),
    "gzip": gzip.compress(b"4.5 -1.25\n-1.25 1250.5"),
    "decimal commas and spaces": "4,5 -1,25\n-1,25 1250,5",
    "decimal commas in quotes": '"4,5","-1,25"\n"-1,25","1\xa0250,5"',
    "thousands in quotes": '4.5,-1.25\n-1.25,"1,250.5"',
    "semicolons and points": "4.5;-1.25;\n-1.25;1250.5;",
    "declared separator": "sep=:\n4.5:-1.25\n-1.25:1250.5",
    "aligned": "   4.5\t  -1.25\n -1.25 1250.5",
    "aligned with tabs": "4.5\t\t-1.25\n-1.25\t1250.5",
    "Fortran and typographic": "0.45D+01 \N{MINUS SIGN}1.25\n-125e-2 +1250.5",
    "title and footer": "Stiffness, run 7\n\n4.5,-1.25\n-1.25,1250.5\nSource: test rig, 2024",
    "title like a row": "Matrix 3\n4.5 -1.25\n-1.25 1250.5",
    "export details": "Rows,2\nUnits,mm\n,a,b\na,4.5,-1.25\nb,-1.25,1250.5",
    "size first": "2\n4.5 -1.25\n-1.25 1250.5",
    "comments": "# 1 2\n4.5 -1.25\n% 3 4\n-1.25 1250.5",
    "column labels": "x,y\n4.5,-1.25\n-1.25,1250.5",
    "row labels with spaces": "New York 4.5 -1.25\nOslo -1.25 1250.5",
    "labels with numbers": "\tAsset 1\tAsset 2\nAsset 1\t4.5\t-1.25\nAsset 2\t-1.25\t1250.5",
    "columns in another order": ",B,A\na,-1.25,4.5\nb,1250.5,-1.25",
    "pandas": ",0,1\n0,4.5,-1.25\n1,-1.25,1250.5",
    "pandas, no index": "0,1\n4.5,-1.25\n-1.25,1250.5",
    "pandas, no header": "0,4.5,-1.25\n1,-1.25,1250.5",
    "pandas, named rows": ",0,1\na,4.5,-1.25\nb,-1.25,1250.5",
    "pandas, printed": "      0        1\n0  4.50    -1.25\n1 -1.25  1250.50",
    "years": "Title\nyear;2019;2020\n2019;4,5;-1,25\n2020;-1,25;1250,5",
    "R": '"V1" "V2"\n"1" 4.5 -1.25\n"2" -1.25 1250.5',
    "R, as CSV": '"","V1","V2"\n"7",4.5,-1.25\n"3",-1.25,1250.5',
    "offset in a sheet": ",,\n,4.5,-1.25\n,-1.25,1250.5",
    "Markdown": "| | x 1 | x 2 |\n|-|-|-|\n| x 1 | 4.5 | -1.25 |\n| x 2 | -1.25 | 1250.5 |",
    "printed by NumPy": str(np.array(A)),
    "JSON": str(A),
    "Matrix Market": MARKET + "% note\n\n2 2 3\n1 1 4.5\n1 2 -1.25D0\n2 2 1250.5",
}


@pytest.mark.parametrize("content", TABLES.values(), ids=TABLES)
def test_text_is_read_as_people_save_it(read, content):
    matrix = read(content)
    assert (matrix.tolist(), matrix.dtype) == (A, np.float64)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("7", {}, [[7]]),
        ("4,0\n2,5", {}, [[4, 0], [2, 5]]),
        ("4\n1+2j 5", {}, [[4, 1 - 2j], [1 + 2j, 5]]),
        ("4\t2\t1\n\t5\t3\n\t\t6", {}, [[4, 2, 1], [2, 5, 3], [1, 3, 6]]),
        (",0.5,1,2\n0.5,4,0,0\n1,0,5,0\n2,0,0,6", {}, np.diag([4, 5, 6])),
        (",c,a,b\na,0,4,0\nb,0,0,5\nc,6,0,0", {}, np.diag([4, 5, 6])),
        ("7%,0.7%\n0.7%,29%", {}, [[0.07, 0.007], [0.007, 0.29]]),
        (octave("diagonal matrix", "4\n9"), {}, np.diag([4, 9])),
        (octave("complex matrix", " (4,0) (1,-2)\n (1,2) (5,0)"), {}, [[4, 1 - 2j], [1 + 2j, 5]]),
        (octave("sparse complex matrix", "2 1 (1,2)", nnz=1), {}, [[0, 0], [1 + 2j, 0]]),
        ("# name: A\n# type: int32 matrix\n# ndims: 2\n 2 2\n  4\n  2\n  0\n  5\n", {}, [[4, 0], [2, 5]]),
        (octave("matrix", "1 0\n0 1") + octave("matrix", "2 0\n0 3", "B"), {"key": "B"}, np.diag([2, 3])),
        (saved(scipy.io.mmwrite, np.uint64([[4, 2], [2, 5]])), {}, [[4, 2], [2, 5]]),
        (",1,2,3\n1,4,0,0\n2,0,5,0\n3,0,0,6", {}, np.diag([4, 5, 6])),
        (",0\n0,7", {}, [[7]]),
        (",a\na,7", {}, [[7]]),
        ("1,2\n2,1", {}, [[1, 2], [2, 1]]),
        ("4 200\n200 500", {}, [[4, 200], [200, 500]]),
        ("0,1,2\n1,4,2\n2,2,5", {}, [[0, 1, 2], [1, 4, 2], [2, 2, 5]]),
        ("4,000;2\n2;5,125", {}, [[4, 2], [2, 5.125]]),
        ("4,000\t2\n2\t5", {"decimal": "point"}, [[4000, 2], [2, 5]]),
        ("4.000;2\n2;5", {"decimal": "comma"}, [[4000, 2], [2, 5]]),
        (",10,20\n10,4,2\n20,2,5", {"labels": "both"}, [[4, 2], [2, 5]]),
        ("10,20\n4,0\n2,5", {"labels": "columns"}, [[4, 0], [2, 5]]),
        ("4, -2i\n0 + 2j, (5+0j)", {}, [[4, -2j], [2j, 5]]),
        ("i,j\nInf,NaN\n-inf,1e999", {}, [[np.inf, np.nan], [-np.inf, np.inf]]),
    ],
)
def test_values(read, content, options, expected):
    np.testing.assert_array_equal(read(content, **options), expected, strict=False)


REFUSALS = [
    ("NA,NA,NA\nNA,5,1\nNA,1,6\n", "line 2, column 1 is 'NA', like the rest"),
    ("#DIV/0!;#DIV/0!;#DIV/0!\n#DIV/0!;5;1\n#DIV/0!;1;6\n", "is '#DIV/0!', like the rest"),
    (",a,b,c\na,5,1,\nb,1,6,\nc,,,\n", "line 4 has no numbers for 'c'"),
    ("", "it is empty"),
    ("a,b\n", "no rows of numbers"),
    ("version 3", "line 1, column 2 is a lone number"),
    ("4:2\n2:\n5", "line 3, column 1 is a lone number"),
    ("4,2\n2,x", "line 2, column 2: 'x' is not a number"),
    ("1,2,3\n4,5\n7,8,9", "ragged: line 2 has 2 cells, but line 1 has 3"),
    ("1,2\n4,5,6\n7,8,9\n1,2,3", "ragged: line 1"),
    ("4\n2 5\n1 2", "ragged"),
    ("4,2\n2", "ragged"),
    ("4\n2,5\n0,2,10\n6,7,10", "a triangle down to line 3, but line 4 .*totals"),
    ("a,4\nb,2,5\nc,0,2,10\nTotal,6,7,10", "a triangle down to line 3, but line 4 .*Remove it"),
    (",a,b,c\na,4,,\nb,2,5,\nc,0,2,10\nTotal,6,7,10", "a triangle down to line 4, but line 5"),
    ("4,,,x\n2,5,,y\n0,2,10,z", "ends in text, 'y'. Remove any column of notes"),
    (",10,20,30\n10,4,2,0\n2O,2,5,2\n30,0,2,10", "column 3 is '20' and line 3, column 1 is '2O'"),
    (",0,1,2\n0.0,4,2,0\n7,2,5,2\n2,0,2,10", "column 3 is '1' and line 3, column 1 is '7'"),
    ("4%,,ok\n2%,5%,ok", "no rows of numbers.*column of notes"),
    (",a,b,c\na,,,\nb,2,5,\nc,0,2,9", "line 2 has too few entries for 'a'"),
    (",a,b\na,4,\nb,2,5\nc,0,2", "line 2 has too few entries for 'a'"),
    (",a,b\na,n/a,\nb,2,5\nn,3", "line 2, column 2: 'n/a' is not a number"),
    ("1 2 3\n2 6\n3 6 19", "ragged: line 2"),
    ("4\n2 5\n1", "ragged"),
    (",0,1\n0.5,2\n1,2,5", "ragged: line 2"),
    ("4,2,1\n2,5,\n1,,", "ragged"),
    ("4,,\n2,5,\n,2,6", "ragged"),
    ("4\n2 x\n1 2 6", "line 2, column 2: 'x' is not a number"),
    (",a,b,c\na,,,\nb,1,,\nc,2,3,", "line 1 names other columns than the 2 rows"),
    ("a,b,c\n4,,\n2,5,", "line 1 names other columns than the 2 rows"),
    (",b,a\na,4,\nb,2,5", "line 1 names other columns"),
    ("2\n4\n0\n2\n5", "by rows or by columns"),
    ("3\n4\n2\n0\n5\n2\n10", "not square"),
    (",2,1,5\n2,4,2,0\n1,2,5,2\n5,0,2,9", "line 1, column 1 is empty.*--labels both"),
    ("row,col,value\n1,1,4\n2,2,9\n3,3,16", "line 1 heads a list of rows, columns and values"),
    ("Title\n" + MARKET + "2 2 2\n1 1 4\n2 2 5", "line 1 is not a matrix's banner"),
    (octave("sparse matrix", "1 1 4", nnz=2), "calls for 2 entries, but 1 follow"),
    (octave("sparse matrix", "1 1 4\n3 3 5", nnz=2), "line 7: row and column must be whole"),
    (octave("matrix", " 1 0 0\n 0 1 0\n 0 0 1"), "'A' should be 2 x 2"),
    (octave("matrix", " 1 0\n 0 1") * 2, "several arrays under one name"),
    (octave("matrix", " 1 0\n 0 1") + octave("matrix", " 2 0\n 0 2", "B"), "among A, B. Choose one"),
    ("# name: A\n# type: matrix\n# ndims: 3\n 2 2 1\n 1\n 0\n 0\n 1", "not a two-dimensional array"),
    ("1,2\n3,4\n5,6", "not square: lines 1 to 3 hold 3 x 2"),
    ("1,2,3\n2,5,6", "not square"),
    ("a,1,2\nb,3,4\nc,5,6", "not square"),
    (",0\n0,4\n1,2", "not square"),
    ("4,5,1,25\n1,25,6,5", "save it with semicolons"),
    ("4,2\n2,5\nSecond\n1,0\n0,1", "line 3"),
    (",1,2\n1,4,2\n2,2,5", "line 1, column 1 is empty.*--labels both"),
    ("NA,0,1\n0,4,2\n1,2,5", "line 1, column 1 is 'NA'"),
    ("1,2\n4,2\n2,5", "not square.*--labels"),
    (",2\n2,5", "line 1, column 1 is empty"),
    ("#N/A,1,3\n1,4,2\n3,2,5", "line 1, column 1 is '#N/A'"),
    ("4,1,3\n1,,2\n3,2,5", "line 2, column 2 is empty"),
    ("4,1,3\n1,1_0,2\n3,2,5", "line 2, column 2: '1_0' is not a number"),
    ("4,000\t2\n2\t5", "line 1, column 1: '4,000' could be 4000 or 4.*--decimal"),
    ("4.000;2\n2;5", "ambiguous"),
    ("4.5;2\n2;5,5", "line 2, column 2: '5,5' does not fit the decimal point"),
    (MARKET, "empty after its banner"),
    (MARKET + "2 3 1\n1 1 1", "line 2 declares 2 rows and 3 columns"),
    (MARKET + "2 2 2\n1 1 1", "calls for 2 entries, but 1 follow"),
    (MARKET + "2 2 1\n1 1 1,5", "line 3: '1,5' is not a number"),
    (MARKET + "2 2 1\n0 1 1", "line 3: row and column must be whole, from 1 to 2"),
    (MARKET + "2 2 1\n1 1 1 0", "line 3 has 4 fields"),
    (MARKET + "2 2 2\n2 1 1\n1 2 1", "lines 3 and 4 set the same entry"),
    (MARKET + "9999999 9999999 1\n1 1 1", "line 2 declares needs 727.6 TiB.*--memory-limit"),
    (header_only((10**6, 10**6)), "over the memory limit of 2 GiB"),
    (zipped("a.npy", header_only((10**6, 10**6))), "over the memory limit"),
    (header_only((3, 3)), "cut short: 0 of 72 bytes"),
    (saved(np.save, np.ones((2, 3))), r"shape \(2, 3\), which is not square"),
    (saved(np.save, np.ones((0, 0))), "empty"),
    (saved(np.save, np.eye(2, dtype=np.float16)), "its dtype is float16"),
    (saved(np.save, np.eye(2, dtype=object)), "pickled objects"),
    (saved(np.save, np.eye(2)) * 2, "more data follows"),
    (saved(np.savez, k=np.eye(2), m=np.eye(3)), "among k, m. Choose one with --key"),
    (saved(scipy.sparse.save_npz, scipy.sparse.eye_array(2).tocsr()), "sparse"),
    (pickle.dumps(np.eye(2)), "a pickle"),
    (zipped("xl/workbook.xml", ""), "Save a spreadsheet as CSV"),
    (gzip.compress(b"1 0\n0 1")[:-5], "cut short"),
    (b"\x89HDF\r\n\x1a\n\x00", "neither text nor"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"m.csv: .*{message}"):
        read(content)


def test_matrix_market_without_its_banner_is_not_taken_for_a_table(read):
    with pytest.raises(InputError, match="banner"):
        read("2 2 2\n1 1 4\n2 2 5", "m.mtx")


def test_the_memory_limit_is_adjustable_and_stops_a_file_that_unpacks_past_it(read):
    eye = saved(np.save, np.eye(4, dtype=np.int8))
    assert read(eye, memory_limit=128).dtype == np.float64
    with pytest.raises(InputError, match="needs 128 B"):
        read(eye, memory_limit=127)
    with pytest.raises(InputError, match="memory limit of 1 MiB"):
        read(gzip.compress(b"0," * 2**22), memory_limit=2**20)


SHORT_NUMBERS = {
    "square": lambda: ("7," * 399 + "7\n") * 400,
    "labelled": lambda: "".join(f"{i}," + "7," * 399 + "7\n" for i in range(400)),
    "triangle": lambda: "".join("7," * i + "7\n" for i in range(400)),
    "one column": lambda: "80\n" + "7\n" * 80**2,
    "Matrix Market": lambda: "%%MatrixMarket matrix array real general\n120 120\n" + "7\n" * 120**2,
    "npy": lambda: saved(np.save, np.full((600, 600), 7.0)),
}


@pytest.mark.parametrize("kind", SHORT_NUMBERS)
def test_reading_stays_within_the_memory_limit(tmp_path, kind):
    content = SHORT_NUMBERS[kind]()
    (path := tmp_path / "m").write_bytes(content.encode() if isinstance(content, str) else content)
    for limit in (int(2**20 * 1.25**step) for step in range(3, 12)):
        tracemalloc.start()
        try:
            matrix = read_matrix(path, ReadOptions(memory_limit=limit))
            break
        except InputError as error:
            assert "--memory-limit" in str(error)  # noqa: PT017
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < limit + 2**20 * (kind == "npy")  # its limit is for the array, read in pieces
    assert (matrix == 7).all()


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "<c8", ">c16"])
def test_numpy_files_keep_their_precision_and_batch(read, dtype):
    a = np.asfortranarray(np.arange(18).reshape(2, 3, 3).astype(dtype))
    for matrix in (
        read(saved(np.save, a)),
        read(saved(np.savez_compressed, y=np.ones(3), k=a)),
        read(saved(np.savez, eye=np.eye(2), k=a), key="k"),
    ):
        np.testing.assert_array_equal(matrix, a.astype(a.dtype.name), strict=True)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "hermitian", "skew-symmetric"])
def test_matrix_market_agrees_with_scipy(read, symmetry, sparse):
    g = np.arange(16).reshape(4, 4) + 1j * np.arange(16).reshape(4, 4) ** 2
    a = {"general": g, "symmetric": g + g.T, "hermitian": g + g.conj().T, "skew-symmetric": g - g.T}[symmetry]
    content = saved(scipy.io.mmwrite, scipy.sparse.coo_array(a) if sparse else a, symmetry=symmetry)
    np.testing.assert_array_equal(read(gzip.compress(content), "m.mtx.gz"), a)


def test_what_was_skipped_is_noted(tmp_path):
    (tmp_path / "m").write_text(TABLES["years"])
    notes = []
    read_matrix(tmp_path / "m", note=notes.append)
    assert notes == [
        "read commas as decimal marks, as in '4,5'",
        "skipped as titles or labels: lines 1, 2",
        "took the first column as row labels",
    ]


SOUND = [
    *(each.encode() if isinstance(each, str) else each for each in TABLES.values()),
    saved(np.save, np.eye(2)),
    zipped("a.npy", saved(np.save, np.eye(2))),
]


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(st.sampled_from(SOUND), st.integers(0, 400), st.integers(0, 3), st.binary(max_size=2))
def test_a_damaged_file_gives_a_square_matrix_or_a_message(tmp_path_factory, content, start, length, patch):
    path = tmp_path_factory.getbasetemp() / "damaged"
    start %= len(content)
    path.write_bytes(content[:start] + patch + content[start + length :])
    try:
        matrix = read_matrix(path)
    except InputError:
        return
    assert matrix.shape[-1] == matrix.shape[-2] > 0


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("name", ["m.npy", "m.npz", "m.mtx", "M.MTX.GZ", "m.csv", "m.tsv", "m.txt.gz"])
def test_what_is_written_reads_back_exactly(tmp_path, name, dtype):
    values = np.random.default_rng(0).standard_normal((2, 3, 3)) * [1e-30, 1, 1e30]
    a = np.tril(values[0] + 1j * values[1] if dtype == "complex128" else values[0]).astype(dtype)
    write_matrix(tmp_path / name, a)
    np.testing.assert_array_equal(read_matrix(tmp_path / name), a)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_asymmetry_is_given_with_its_size_and_place():
    assert describe_asymmetry(np.array([[np.nan, 2j], [-2j, np.inf]])) is None
    assert "up to 0.5 (0.1 of the largest entry), at row 2, column 1" in describe_asymmetry(
        np.array([[4, 2.5], [2, 5]])
    )
    assert "matrix [1] of the batch is not Hermitian" in describe_asymmetry(np.array([[[1]], [[1j]]]))
    assert "not finite" in describe_asymmetry(np.array([[4, np.nan], [2, 5]]))
