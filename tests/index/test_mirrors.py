"""The index and certificates that uv or pip already have, and the passwords in them."""

import os
import stat
import subprocess
import sys
from base64 import b64encode

import pytest
from pypi_simple import PYPI_SIMPLE_ENDPOINT
from uv import find_uv_bin

from bisector.errors import InputError, MachineError
from bisector.index import mirror
from bisector.index.client import Index, without_credentials
from bisector.settings import Settings
from cli import doctor
from tests.conftest import CRASH
from tests.rig.index import PackageIndex
from tests.rig.loopback import Loopback

A, B = "https://a.invalid/simple", "https://b.invalid/simple"
PIP = {"user/pip/pip.conf": f"[global]\nindex_url = {B}\n"}


@pytest.fixture(autouse=True)
def _unconfigured(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_", "SSL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("variables", "files", "expected"),
    [
        ({}, PIP, B),
        ({"PIP_INDEX_URL": A}, PIP, A),
        ({"UV_INDEX_URL": A, "PIP_INDEX_URL": B}, {}, A),
        ({"BISECTOR_INDEX_URL": A, "UV_DEFAULT_INDEX": B}, {}, A),
        ({"UV_DEFAULT_INDEX": f"my-co={A}", "UV_INDEX_MY_CO_PASSWORD": "p/w"}, {}, A.replace("//", "//:p%2Fw@")),
        ({}, PIP | {"user/uv/uv.toml": f'[[index]]\nurl = "{A}"\ndefault = true'}, A),
        ({}, {"pyproject.toml": f'[tool.uv]\nindex-url = "{A}"', "user/uv/uv.toml": f'index-url = "{B}"'}, A),
        ({}, PIP | {"user/uv/uv.toml": f'[[index]]\nurl = "{A}"'}, B),
        ({"PIP_INDEX_URL": PYPI_SIMPLE_ENDPOINT}, PIP, None),
        ({"PIP_CONFIG_FILE": os.devnull}, PIP, None),
    ],
)
def test_the_index_is_the_one_that_uv_or_pip_would_use(tmp_path, monkeypatch, variables, files, expected):
    write(tmp_path, files)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Settings().index_url == expected


def default(name, table="index"):
    return f'[[{table}]]\nurl = "HOST/{name}"\ndefault = true\n'


USER = "user/uv/uv.toml"
PROJECT = '[project]\nname = "member"\nversion = "1"\n'
MEMBER = {"libs/member/pyproject.toml": PROJECT + default("member", "tool.uv.index")}


def workspace(lines):
    return {"pyproject.toml": f"[tool.uv.workspace]\n{lines}\n" + default("root", "tool.uv.index")}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"uv.toml": default("index") + '[pip]\nindex-url = "HOST/pip"'}, "index"),
        ({"uv.toml": 'index-url = "HOST/plain"\n[pip]\nindex-url = "HOST/pip"'}, "pip"),
        ({"uv.toml": '[pip]\nindex-url = "HOST/pip"', USER: default("user")}, "user"),
        ({"uv.toml": 'index-url = "HOST/plain"', USER: '[pip]\nindex-url = "HOST/user"'}, "user"),
        ({"uv.toml": default("project"), USER: default("user")}, "project"),
        ({"uv.toml": default("outer"), "libs/uv.toml": "", USER: default("user")}, "user"),
        ({"uv.toml": "\ufeff" + default("marked")}, "marked"),
        ({"pyproject.toml": PROJECT + default("root", "tool.uv.index"), "libs/uv.toml": default("inner")}, "root"),
        (MEMBER | workspace('members = ["libs/*"]'), "root"),
        (MEMBER | workspace('members = ["./libs/member/"]'), "root"),
        (MEMBER | workspace('members = ["**/member"]'), "root"),
        (MEMBER | workspace('members = ["libs/*"]') | {"libs/member/uv.toml": default("beside")}, "root"),
        (MEMBER | workspace('members = ["l*r"]'), "member"),
        (MEMBER | workspace('members = ["libs/*"]\nexclude = ["libs/member"]'), "member"),
        (MEMBER | {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]', USER: default("user")}, "user"),
        ({"uv.toml": '[[index]]\nname = "chosen"\nurl = "HOST/chosen"', USER: default("user")}, "chosen"),
    ],
)
def test_uv_itself_asks_the_same_index(tmp_path, monkeypatch, files, expected):
    (here := tmp_path / "libs/member").mkdir(parents=True)
    monkeypatch.chdir(here)
    if expected == "chosen":
        monkeypatch.setenv("UV_DEFAULT_INDEX", "chosen")
    with Loopback() as host:
        host.answer = lambda request: (404, {}, b"")
        write(tmp_path, {name: text.replace("HOST", host.url) for name, text in files.items()})
        command = [find_uv_bin(), "pip", "compile", "-", "--no-cache", "--python", sys.executable]
        subprocess.run(command, input=b"toy", capture_output=True, check=False)
    assert [request.path for request in host.requests] == [f"/{expected}/toy/"]
    assert mirror.index_url() == f"{host.url}/{expected}"


def test_a_broken_configuration_is_named_without_its_content(tmp_path):
    write(tmp_path, {"user/pip/pip.conf": "index-url = https://me:hunter2@a.invalid"})
    with pytest.raises(InputError, match=r"pip\.conf") as error:
        Settings()
    assert "hunter2" not in str(error.value)


def test_a_mirror_with_its_own_authority_and_a_slash_in_its_password(machine, tmp_path, monkeypatch):
    index = PackageIndex()
    authority = index.use_tls(tmp_path)
    (home := tmp_path / "shared").mkdir()
    (home / "bisector.db").touch()
    for path, mode in ((home, 0o755), (home / "bisector.db", 0o644)):
        path.chmod(mode)
    machine.values = {"home": home, "index_retries": 0}
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple".replace("//", "//me:hun/ter2@"))
    with index:
        index.publish_toy()
        with pytest.raises(MachineError, match="set SSL_CERT_FILE") as refusal:
            Index(machine.settings).files("toy")
        monkeypatch.setenv("PIP_CERT", str(authority))
        assert machine.bisect(CRASH, good="1.2.0", bad="1.2.1").bisection.first == "1.2.1"
    assert "ter2" not in str(refusal.value)
    logins = {request.headers["Authorization"] for request in index.requests if "/simple/" in request.path}
    assert logins == {f"Basic {b64encode(b'me:hun/ter2').decode()}"}
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in home.iterdir()} == {0}


@pytest.mark.parametrize("login", ["token@", "me:a/b@", "me:1/2@", "me:a%2Fb@", "me@work:secret@"])
def test_a_login_is_masked(login):
    assert without_credentials(f"at https://{login}a.invalid/simple, by x@y") == f"at {A}, by x@y"


def test_an_at_sign_in_a_path_is_not_a_login():
    url = "https://a.invalid:8443/feed@Local/simple"
    assert mirror.with_quoted_password(url) == url


def test_doctor_names_a_mirror_without_upload_times_and_the_indexes_left_out(machine, monkeypatch, capsys):
    with Loopback() as undated:
        undated.answer = lambda request: (200, {"Content-Type": "text/html"}, b'<a href="x">torch-1.0.tar.gz</a>')
        variables = {"BISECTOR_HOME": machine.values["home"], "PIP_INDEX_URL": undated.url, "PIP_EXTRA_INDEX_URL": A}
        for name, value in (variables | {"PYENV_ROOT": machine.folder}).items():
            monkeypatch.setenv(name, str(value))
        assert doctor.examine()
    lines = {line[5:].split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert lines["trial"].startswith("ok") and lines["index"].startswith("warn")
    assert all(words in lines["index"] for words in ("no upload times", "today's dependencies", A))
