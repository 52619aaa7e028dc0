"""The checks that keep CI from passing with less than it should have run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
Outcome = subprocess.CompletedProcess[str]

PASSED = """\
test profile::lines_add_up_and_broken_ones_are_skipped ... ok
test result: ok. 3 passed; 0 failed; 0 ignored; 0 measured; 7 filtered out; finished in 0.01s
12 passed in 0.50s
"""


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> Outcome:
    return subprocess.run(command, capture_output=True, text=True, check=False, env=env, cwd=cwd, timeout=60)


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def check(folder: Path, log: str, allowed: str | None) -> Outcome:
    (folder / "log").write_text(PASSED + log)
    (folder / "allowed").write_text(allowed or "")
    options = [] if allowed is None else ["--allowed", str(folder / "allowed")]
    return run(sys.executable, ROOT / "scripts/skips.py", folder / "log", *options)


@pytest.mark.parametrize(
    ("log", "skip"),
    [
        ("SKIPPED groups::a_member: needs root: to act\n", "groups::a_member: needs root: to act"),
        ("test other ... SKIPPED a::b: no groff\nok\n", "a::b: no groff"),
        ("test a::b ... ignored\n", "a::b: ignored"),
        ("test src/lib.rs - a (line 3) ... ignored, slow\n", "src/lib.rs - a (line 3): ignored, slow"),
        ("test result: ok. 0 passed; 0 failed; 2 ignored; 0 measured\n", "cargo test: it counts 2 more*"),
        ("skipped solo: it needs PoCL\n", "solo: it needs PoCL"),
        ("skipped the mps arm of solo: it needs MPS\n", "the mps arm of solo: it needs MPS"),
        ("SKIPPED test-package: no cmake\n", "test-package: no cmake"),
    ],
)
def test_each_form_of_skip_fails_unless_it_is_allowed(tmp_path: Path, log: str, skip: str) -> None:
    refused = check(tmp_path, log, "# Reason.\nanother: no groff\n*: another cause\n")
    assert refused.returncode == 1
    assert refused.stdout.startswith(f"SKIPPED {skip.rstrip('*')}")
    assert check(tmp_path, log, f"# Reason.\n{skip}\n").returncode == 0
    listed = check(tmp_path, log, None)
    assert (listed.returncode, listed.stdout) == (0, refused.stdout)


@pytest.mark.parametrize(
    "source",
    [
        "def test_a(): pytest.skip('no way')",
        "@pytest.mark.skipif(True, reason='no way')\ndef test_a(): pass",
        "@pytest.mark.xfail(reason='no way')\ndef test_a(): assert False",
        "pytest.importorskip('no_such_module', reason='no way')",
    ],
)
def test_what_pytest_really_prints_is_understood(tmp_path: Path, source: str) -> None:
    test = tmp_path / "test_it.py"
    test.write_text(f"import pytest\n{source}\n")
    log = run(sys.executable, "-m", "pytest", "--quiet", "-c", ROOT / "pyproject.toml", test).stdout
    assert check(tmp_path, log, "").returncode == 1
    assert check(tmp_path, log, "# Reason.\n*test_*: no way\n").returncode == 0


def test_a_skip_that_pytest_only_counts_fails(tmp_path: Path) -> None:
    log = "SKIPPED [2] a.py:3: no way\n1 passed, 3 skipped in 0.01s\n"
    assert "counts 1 more" in check(tmp_path, log, "# Reason.\na.py: no way\n").stdout


def test_a_log_without_skips_passes_and_a_missing_one_does_not(tmp_path: Path) -> None:
    assert check(tmp_path, "", (ROOT / ".ci/allowed-skips").read_text()).returncode == 0
    assert run(sys.executable, ROOT / "scripts/skips.py", tmp_path / "none").returncode == 1


@pytest.mark.parametrize("why", ["XSCHED_TEST_ROCM is not set", "helm is not installed", "needs rusticl"])
def test_ci_allows_no_skip_for_what_it_should_have_installed(tmp_path: Path, why: str) -> None:
    assert check(tmp_path, f"SKIPPED a::b: {why}\n", (ROOT / ".ci/allowed-skips").read_text()).returncode == 1


@pytest.mark.parametrize(
    "allowed", ["a: no way\n", "# Reason.\n\na: no way\n", "# Reason.\n*: *\n", "#\na\n"]
)
def test_an_entry_needs_a_reason_and_a_cause(tmp_path: Path, allowed: str) -> None:
    outcome = check(tmp_path, "", allowed)
    assert outcome.returncode == 1
    assert re.search(r"allowed:\d", outcome.stderr)


def test_no_rust_test_ends_early_in_silence() -> None:
    silent = re.compile(r"\breturn\s*[;,}]|\breturn$")
    found = [
        f"{path}:{number}"
        for path in (ROOT / "tests/tests").rglob("*.rs")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if silent.search(line.partition("//")[0])
    ]
    assert not found, "use skip!, which says so"


def fetch_vendors(folder: Path, installer: str | None, *, has_wheels: bool = True) -> Outcome:
    """Runs the script with only the programs that it needs, and with this in place of the downloaders."""
    programs, vendors = folder / "bin", folder / "vendors"
    programs.mkdir()
    for name in ["bash", "cat", "dirname", "head", "mkdir", "realpath"]:
        (programs / name).symlink_to(shutil.which(name) or name)
    for program in [programs / "micromamba", vendors / "pip/bin/pip", vendors / "pip/bin/python"]:
        if installer:
            program.parent.mkdir(parents=True, exist_ok=True)
            program.write_text(f"#!/bin/sh\n{installer}\n")
            program.chmod(0o755)
            (program.parent.parent / "requirements").write_text("pip")
    for headers in ["torch_npu/include/third_party/acl/inc", "triton/backends/amd/include"] * has_wheels:
        (vendors / headers).mkdir(parents=True)
    return run(ROOT / "scripts/fetch-vendors", env={"PATH": str(programs), "CARGO_TARGET_DIR": str(folder)})


@pytest.mark.parametrize(
    ("has_wheels", "cause"), [(True, "could not install"), (False, "could not download")]
)
def test_a_failed_download_is_an_error(tmp_path: Path, has_wheels: bool, cause: str) -> None:
    outcome = fetch_vendors(tmp_path, "exit 1", has_wheels=has_wheels)
    assert outcome.returncode == 1
    assert cause in outcome.stderr


def test_without_conda_the_rest_is_still_fetched(tmp_path: Path) -> None:
    outcome = fetch_vendors(tmp_path, None)
    assert outcome.returncode == 0, outcome.stderr
    names = [line.partition("=")[0] for line in outcome.stdout.splitlines()]
    assert names == ["XSCHED_TEST_ACL_INCLUDE", "XSCHED_TEST_HIP_INCLUDE"]
    assert "are skipped" in outcome.stderr


@pytest.mark.parametrize(("root", "status"), [("false", 0), ("true", 1)])
def test_wanted_packages_are_done_without_only_for_lack_of_root(root: str, status: int) -> None:
    script = f"""
        set -euo pipefail
        source "$0"
        can_be_root() {{ {root}; }}
        as_root() {{ false; }}
        dpkg-query() {{ echo 'installed bash '; }}
        want_packages bash absent
    """
    outcome = run("bash", "-c", script, ROOT / "scripts/lib.sh")
    assert outcome.returncode == status
    assert "absent" in outcome.stderr


WORKSPACE = {
    "Cargo.toml": '[workspace]\nresolver = "3"\nmembers = ["tests"]\n',
    "Cargo.lock": 'version = 4\n\n[[package]]\nname = "toy"\nversion = "0.0.0"\n',
    "tests/Cargo.toml": '[package]\nname = "toy"\nedition = "2024"\n',
    "tests/src/lib.rs": "#[test] fn unit() {}",
    "tests/tests/new/main.rs": "#[test] fn slow() {} #[test] fn slow_in_name_only() {}",
    "tests/only-with-all": "# Reason.\nnew::slow\n",
}


def suites(folder: Path, changes: dict[str, str], *options: str) -> Outcome:
    write(folder, WORKSPACE | changes)
    env = os.environ | {"CARGO_TARGET_DIR": str(folder / "target")}
    return run(sys.executable, ROOT / "scripts/suites.py", *options, env=env, cwd=folder)


def test_a_test_is_quick_unless_it_is_listed_and_all_runs_both_kinds(tmp_path: Path) -> None:
    quick = {"unit", "slow_in_name_only"}
    for options, wanted in [([], quick), (["--all"], {*quick, "slow"})]:
        outcome = suites(tmp_path, {}, *options)
        assert outcome.returncode == 0, outcome
        assert set(re.findall(r"^test (\w+) \.\.\. ok", outcome.stdout, re.MULTILINE)) == wanted
        assert f"running {len(wanted)} of 3 Rust tests" in outcome.stdout


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("tests/only-with-all", "new::renamed", "no test is named new::renamed"),
        ("tests/tests/new/lost.rs", "#[test] fn a() {}", "tests/tests/new/lost.rs: no suite"),
        ("tests/tests/exits.rs", "#[test] fn a() { std::process::exit(0) }", "ERROR exits ended"),
        ("tests/tests/fails.rs", "#[test] fn a() { panic!() }", "test a ... FAILED"),
        ("tests/tests/scale.rs", "#[test] fn a() { panic!() }", "test a ... FAILED"),
        ("tests/tests/broken.rs", "fn", "the build failed"),
    ],
)
def test_a_test_that_is_lost_or_fails_fails_the_run(
    tmp_path: Path, file: str, text: str, complaint: str
) -> None:
    outcome = suites(tmp_path, {file: text}, "--all")
    assert outcome.returncode == 1
    assert complaint in outcome.stdout + outcome.stderr


def test_pytest_finds_every_python_test(pytestconfig: pytest.Config) -> None:
    searched = [ROOT / path for path in pytestconfig.getini("testpaths")]
    built = {ROOT / "target", (ROOT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()}
    folders = [folder for folder in ROOT.glob("[!.]*") if folder not in built]
    files = [*ROOT.glob("test_*.py"), *(file for folder in folders for file in folder.rglob("test_*.py"))]
    assert Path(__file__).resolve() in files
    lost = [file for file in files if not any(map(file.is_relative_to, searched))]
    assert not lost, "add their folders to testpaths in pyproject.toml"


def test_the_quick_tier_names_its_few_packages_first_and_says_what_it_left_out(tmp_path: Path) -> None:
    fakes = {
        "bin/dpkg-query": "echo 'installed bash '",
        "bin/sudo": 'exec "$@"',
        "bin/apt-get": 'echo "apt-get got $*" >&2',
        "bin/cargo": "",
        "pytest/bin/python": "case $1 in *suites.py) echo running 7 of 10 Rust tests;; esac",
    }
    write(tmp_path, {name: f"#!/bin/sh\n{text}\n" for name, text in fakes.items()})
    write(tmp_path, {"pytest/requirements": "pytest ipykernel"})
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CARGO_TARGET_DIR": str(tmp_path)}
    outcome = run(ROOT / "scripts/test", env=env)
    assert outcome.returncode == 0, outcome
    [packages] = re.findall(r"apt-get got .* --no-install-recommends (.*)", outcome.stderr)
    assert packages in outcome.stderr.splitlines()[0]
    assert f"`{packages}`" in (ROOT / "docs/testing.md").read_text()
    assert "3 tests in tests/only-with-all" in outcome.stderr
