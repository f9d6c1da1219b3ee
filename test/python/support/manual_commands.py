"""The shell commands of the manual, and the test that takes each."""

import re

from .manual import blocks

# These tests run the page's own text, which they get from `commands_of`.
RUN = {
    "test_the_cache_commands": r"CUDNN_FRONTEND_CACHE_DIR=",
    "test_the_commands_that_save_and_explain_a_failure": r"CUDNN_FRONTEND_DUMP_DIR=|python -m cudnn explain ",
    "test_from_theirs_through_both_mixes_to_ours_and_back": (
        r"pip uninstall |pip install (\.$|--no-index |nvidia-cudnn-frontend$)"
    ),
    "test_a_sample_needs_only_the_plain_compiler_line": r"g\+\+ .* samples/",
    "test_the_cmake_commands_of_the_samples": r"cmake .*build/samples|build/samples/",
    "test_the_command_that_repeats_a_run": r"LD_LIBRARY_PATH=",
}
# These take minutes, or a GPU. Their programs are run up to the end of their argument parsers.
PARSED = {"test_a_long_command_has_valid_options": r"tools/|python benchmark/|PYTHONPATH=\S+ python3 -m support\."}
# These tests take the same steps, with their own paths.
ALIKE = {
    "test_the_sdist": r'pip install "\.\[cu13\]"$',
    "test_a_sound_installation_compiles_a_kernel": r"python -m cudnn doctor$",
    "test_sample": r"python samples/python/attention\.py$",
}
TESTS = RUN | PARSED | ALIKE


def commands(block):
    """One for each line, without its comment."""
    lines = re.sub(r"\\\n *", "", block.code).splitlines()
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def commands_of(test):
    found = [x for block in blocks("sh") for x in commands(block) if re.match(TESTS[test], x)]
    assert found, f"the manual has no command for {test}"
    return found


def untaken(block):
    return [x for x in commands(block) if not any(re.match(pattern, x) for pattern in TESTS.values())]
