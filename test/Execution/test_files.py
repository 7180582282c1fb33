"""Files as people save them work; others get a message, and cost no earlier output."""

import io

import numpy as np
import pytest
from harness import ROWS, PerRank, Program, split, whole_numbers

TABLE, INDEX = whole_numbers(7, 3, 2), np.array([[6, 0, 2], [3, 3, 5]])


def lookup(source=ROWS, asked="shard(1)"):
    program = Program()
    program.result(program.gather(program.argument(TABLE, source), program.argument(INDEX, asked)))
    return program


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(dictionary, data=b""):
    return b"\x93NUMPY\1\0" + len(dictionary).to_bytes(2, "little") + dictionary.encode() + data


@pytest.mark.parametrize(
    "inputs",
    [
        [np.asfortranarray(TABLE), np.asfortranarray(INDEX)],
        [np.asfortranarray(TABLE.astype(">f4")), np.asfortranarray(INDEX.astype(">u2"))],
        [saved(TABLE, (2, 0)), saved(INDEX.astype("u8"), (3, 0))],
        [TABLE, (INDEX - 7).astype("i1")],
        [
            with_header(
                '{"shape":(7L,3L,2L),"fortran_order":False,"descr":"=f4"}', TABLE.tobytes()
            ),
            saved(INDEX) + saved(TABLE),
        ],
    ],
    ids=["fortran", "fortran-big-endian", "versions", "narrow-negative", "other-writers"],
)
def test_forms_of_npy(runner, inputs):
    runner.expect(lookup("shard(1)"), inputs, [TABLE[INDEX]], 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_program_saved_on_windows(runner, encoding):
    text = str(lookup()).replace("\n", "\r\n").encode(encoding)
    runner.expect(text, [TABLE, INDEX], [TABLE[INDEX]], 2)


def header(shape="(7, 3, 2)", descr="'<f4'"):
    return with_header(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}")


BAD_TABLES = {
    "is empty": b"",
    'starts with "1,2,3': b"1,2,3\n",
    "zip archive": b"PK\3\4" + bytes(40),
    "ends within the .npy header": saved(TABLE)[:9],
    "has 40 bytes, but its .npy header needs 128": saved(TABLE)[:40],
    "has 165 bytes of data, but float32 of shape [7, 3, 2] needs 168": saved(TABLE)[:-3],
    "is damaged: it has 169 bytes of data": saved(TABLE).replace(b"\n", b"\r\n"),
    "needs 4000000000000": header("(1000000000000,)"),
    "more than the limit": header(f"({2**62}, {2**62})"),
    "negative extent -7": header("(-7,)"),
    "version 4.0": saved(TABLE).replace(b"NUMPY\1", b"NUMPY\4"),
    "expected an extent": header("(7, x)"),
    "lacks 'fortran_order'": with_header("{'descr': '<f4', 'shape': ()}"),
    "pickled Python objects": header(descr="'|O'"),
    "structured type": header(descr="[('x', '<f4')]"),
    'holds the type "<c32"': header(descr="'<c32'"),
    "holds float64, but the program wants f32": saved(TABLE.astype("f8")),
    "holds int32, but the program wants f32": saved(TABLE.astype("i4")),
    "has shape [7, 6], but the program wants tensor<7x3x2xf32>": saved(TABLE.reshape(7, 6)),
}


@pytest.mark.parametrize("wanted", BAD_TABLES)
def test_a_bad_file_is_named_with_the_cause(runner, wanted):
    message = runner.refuse(lookup(), [BAD_TABLES[wanted], INDEX], 2)
    assert "in0.npy: " in message
    assert wanted in message


def test_an_integer_that_does_not_fit_on_one_rank(runner):
    index = INDEX.astype("u8")
    index[1, 2] = 2**63
    message = runner.refuse(lookup(), [TABLE, index], 3)
    assert f"rank 2: in1.npy: holds {2**63} at [1, 2], but the program wants i64" in message


@pytest.mark.parametrize(
    ("source", "parts", "wanted"),
    [
        (ROWS, split(TABLE, ROWS, 3)[:2], "rank 2: in0.2.npy: cannot open"),
        (ROWS, split(TABLE, ROWS, 3)[::-1], "rank 0 brings shape [1, 3, 2], but its part"),
        (ROWS, split(TABLE[:6], ROWS, 3), "make the shape [6, 3, 2], but the type is tensor<7x"),
        ("replicate", [TABLE, TABLE, -TABLE], "ranks 0 and 2 hold different tensors"),
    ],
)
def test_files_per_rank_that_do_not_fit(runner, source, parts, wanted):
    assert wanted in runner.refuse(lookup(source), [PerRank(parts), INDEX], 3)


@pytest.mark.parametrize(
    ("second", "wanted"),
    [
        ("missing/b.npy", "missing/b.npy: cannot write: No such file or directory"),
        (".", "is a directory"),
        ("./out.npy", "out.npy: two outputs name this file"),
    ],
)
def test_one_bad_output_leaves_the_others(runner, second, wanted):
    program = lookup()
    program.result(program.results[0][0])
    assert wanted in runner.refuse(program, program.inputs, 2, outputs=["out.npy", second])


def test_outputs_of_different_ranks_may_not_collide(runner):
    program = lookup()
    program.result(program.results[0][0])
    message = runner.refuse(program, program.inputs, 2, outputs=["o{rank}.npy", "o1.npy"])
    assert "o1.npy: two outputs name this file" in message


def test_an_output_may_replace_its_input_through_a_link(runner):
    program = lookup()
    words = runner.write(program, program.inputs)
    (runner.folder / "in0.npy").chmod(0o640)
    (runner.folder / "link.npy").symlink_to("in0.npy")
    assert runner.launch(2, *words, "--output", "link.npy").returncode == 0
    assert (runner.folder / "link.npy").is_symlink()
    assert (runner.folder / "in0.npy").stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(np.load(runner.folder / "in0.npy"), TABLE[INDEX])
