"""Every fenced block of the manual is run, or compared with something that is, or else excused.

sh      Runs, in the order of its page. A block right after it is what it prints; ... is any text.
mlir    Verifies. A program is also saved under the name that comes before it.
python  Runs, as one script for the page.
others  Are lines of a file that the tests build; ... leaves some out.
"""

import re
import shutil
from fnmatch import fnmatch

import pytest
from pages import FENCED, PAGES, ROOT, blocks_of, quotes, shows, text_of
from reader import Reader

# Any other command might take long or change the machine.
SAFE_COMMAND = re.compile(r"(mpirun -n \d )?(build/bin/)?shard-|cat |python3 (-c|examples/)")

SOURCES = {"c": ["*.c"], "cpp": ["*.cpp", "*.h"], "cmake": ["CMakeLists.txt"], "tablegen": ["*.td"]}

# These need torchrun, and share the launches of other tests.
RUN_BY = {
    "README.md": "test/Python/test_torch.py",
    "docs/pytorch.md": "test/Python/torch_ranks/test_manual.py",
    "docs/embeddings.md": "test/Python/torch_ranks/test_manual.py",
}

# The pages or the section, how the command or the block starts, and why it does not run here.
EXCUSES = [
    ("*", r"scripts/(build|demo|lint|test|wheel)\.sh", "builds the checkout, as .ci/run does"),
    ("*", r"\S*python3? benchmarks/", "is a benchmark"),
    ("README.md", r"pip install |torchrun ", "test/Install does so"),
    ("CONTRIBUTING.md#Longer checks", "", "takes too long"),
    ("docs/cuda.md", r"mpirun .* --backend cuda", "the CUDA model has only one process"),
    ("docs/design.md", r"bind ->", "is a drawing"),
    ("docs/dialect.md", r"operation ::=", "is generated from the same text as the parser"),
    ("docs/getting-started.md", r"vim\.lsp", "needs Neovim"),
    ("docs/placements.md", r"owner = 0|m \+ L", "is a formula, which test/Core checks"),
    ("docs/gpu-check.md", r"scripts/gpu-check|build-gpu-kit/check", "test/GpuKit does so"),
    ("docs/halos.md", r"rank 0's block", "is a drawing"),
    ("docs/install.md", r"apt install", "changes the machine; its packages are compared"),
    (
        "docs/install.md",
        r"(CMAKE_ARGS=\S+ )?pip |cmake ",
        "test/Install does so, without compiling",
    ),
    ("docs/passes.md", r"-[\w-]+ +: ", "is generated from the same text as the options"),
    ("docs/performance.md", "pip install", "installs the peers of a benchmark"),
]


def parts_of(block):
    """The commands of a shell block, or else the block's text."""
    if block.language != "sh":
        return [block.text]
    lines = block.text.replace("\\\n", "").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def excuses_for(block, part):
    place = f"{block.page}#{block.heading}"
    return {each for each in EXCUSES if fnmatch(place, f"{each[0]}*") and re.match(each[1], part)}


def parts_to_test(block):
    return [part for part in parts_of(block) if not excuses_for(block, part)]


def is_covered(block):
    parts = parts_to_test(block)
    if block.language == "sh":
        is_compared = not block.output or parts == parts_of(block)
        return is_compared and all(map(SAFE_COMMAND.match, parts))
    if block.language == "python" and block.page in RUN_BY:
        return f'python_of("{block.page}")' in text_of(RUN_BY[block.page])
    return not parts or block.language in {"mlir", "python", *SOURCES}


def is_in_a_source(block):
    return any(
        quotes(block.text, path.read_text())
        for folder in ("examples", "include", "lib", "test", "tools")
        for pattern in SOURCES[block.language]
        for path in (ROOT / folder).rglob(pattern)
    )


@pytest.fixture(scope="module")
def first_files(tmp_path_factory, tools):
    """Those that getting-started.md makes, which other pages use too."""
    reader = Reader(tmp_path_factory.mktemp("first"), tools, "")
    blocks = blocks_of("docs/getting-started.md")
    reader.succeed(next(block.text for block in blocks if block.language == "sh"))
    return list(reader.folder.glob("*.npy"))


@pytest.mark.parametrize("page", PAGES)
def test_no_block_is_left_out(page):
    assert not re.search(r"```|~~~", FENCED.sub("", text_of(page)))
    left_out = [str(block) for block in blocks_of(page) if not is_covered(block)]
    assert not left_out, "make these testable, or add them to EXCUSES"


def test_every_excuse_is_needed():
    parts = [
        (block, part) for page in PAGES for block in blocks_of(page) for part in parts_of(block)
    ]
    assert set().union(*(excuses_for(*each) for each in parts)) == set(EXCUSES)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_examples_work(page, tmp_path, tools, first_files, pytestconfig):
    reader = Reader(tmp_path, tools, pytestconfig.getoption("mpirun"))
    if "getting-started.md#run-it" in text_of(page):
        for file in first_files:
            shutil.copy(file, tmp_path)
    blocks = [block for block in blocks_of(page) if parts_to_test(block) and is_covered(block)]
    for block in blocks:
        if block.language == "sh":
            reader.type(block, parts_to_test(block))
        elif block.language == "mlir":
            reader.read_mlir(block)
        elif block.language in SOURCES:
            assert is_in_a_source(block), f"no file has the lines of {block}"
    reader.verify_mlir()
    if page not in RUN_BY and any(block.language == "python" for block in blocks):
        reader.run_python(page)
    for made in (tmp_path / "docs").iterdir():
        assert made.read_text() == text_of(f"docs/{made.name}")
    if reader.lacking:
        pytest.skip(f"the rest works, but this build lacks {', '.join(reader.lacking)}")


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("a b\nc a", True),
        ("a ... a", True),
        ("... b ... c ...", True),
        ("a b c", False),
        ("b ...", False),
        ("... c ... b ...", False),
        ("a b c a ... a", False),
    ],
)
def test_only_dots_stand_for_other_text(shown, matches):
    assert shows(shown, "a b c a\n") == matches
