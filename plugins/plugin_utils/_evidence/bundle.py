"""The evidence bundle: a ZIP file whose list of checksums is signed with `ssh-keygen -Y`."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import platform
import re
import shutil
import stat
import subprocess
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from ansible import release

from .._core import collection
from .._core.errors import Invalid
from .._core.user_files import located, read_text
from .run import writing

SCHEMA_VERSION = 1
OWN_KEY = "gpusec_bundle_signing_key"
NAMESPACE = "gpusec-evidence"
MANIFEST, SUMS, SIGNATURE = "manifest.json", "SHA256SUMS", "SHA256SUMS.sig"
MAX_INDEX_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 16 << 30
SSH_KEYGEN_SECONDS = 120
# zipfile raises the last two for a member that is encrypted, or packed by a method that it lacks.
DAMAGED = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError)


def sha256_of(file: IO[bytes], copy_to: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 20):
        digest.update(block)
        if copy_to:
            copy_to.write(block)
    return digest.hexdigest()


def _ssh_keygen(*arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("ssh-keygen"):
        raise Invalid("ssh-keygen is not on the controller's PATH. Install OpenSSH's client, 8.2 or later.")
    try:
        # With no terminal, a key that needs a passphrase fails at once.
        return subprocess.run(
            ["ssh-keygen", "-Y", *arguments],
            input=given,
            capture_output=True,
            env={**os.environ, "SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"},
            start_new_session=True,
            timeout=SSH_KEYGEN_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Invalid(f"ssh-keygen gave no answer within {SSH_KEYGEN_SECONDS} s.") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").replace("@", "").split())[-300:]


def sign(content: bytes, key: str) -> bytes:
    done = _ssh_keygen("sign", "-n", NAMESPACE, "-f", os.path.expanduser(key), given=content)
    if done.returncode:
        raise Invalid(
            f"gpusec_bundle_signing_key cannot sign: {_complaint(done)}. "
            "Name a private key with no passphrase and mode 0600, or the public half of one that ssh-agent holds."
        )
    return done.stdout


def write(path: Path, files: Mapping[str, Path], about: Mapping[str, Any], key: str) -> None:
    """`files` are by their names in the bundle. `about` goes into the manifest."""
    versions = {
        "collection": collection.version(),
        "ansible_core": release.__version__,
        "python": platform.python_version(),
    }
    manifest = json.dumps({"schema_version": SCHEMA_VERSION, "versions": versions, **about}, indent=1).encode() + b"\n"
    sums = {MANIFEST: hashlib.sha256(manifest).hexdigest()}
    with writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, manifest)
        for name, source in files.items():
            entry = zipfile.ZipInfo.from_file(source, name, strict_timestamps=False)
            entry.compress_type = zipfile.ZIP_DEFLATED
            with source.open("rb") as original, archive.open(entry, "w") as packed:
                sums[name] = sha256_of(original, packed)
        listing = "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode()
        archive.writestr(SUMS, listing)
        archive.writestr(SIGNATURE, sign(listing, key))


class Contents:
    """A bundle's files, packed or unpacked. Nothing is ever extracted, so a name cannot lead anywhere."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.archive = None if path.is_dir() else zipfile.ZipFile(path)

    def close(self) -> None:
        if self.archive:
            self.archive.close()

    def entries(self) -> Iterator[tuple[str, int, bool]]:
        """Each name, its size, and whether it is a plain file."""
        if self.archive:
            for each in self.archive.infolist():
                if not each.is_dir() or each.file_size:
                    yield each.filename, each.file_size, stat.S_IFMT(each.external_attr >> 16) in (0, stat.S_IFREG)
            return

        def refuse(error: OSError) -> None:
            raise error

        for folder, folders, files in os.walk(self.path, onerror=refuse):
            for path in (Path(folder, name) for name in (*folders, *files)):
                info = path.lstat()
                if not stat.S_ISDIR(info.st_mode):
                    yield path.relative_to(self.path).as_posix(), info.st_size, stat.S_ISREG(info.st_mode)

    def open(self, name: str) -> IO[bytes]:
        return self.archive.open(name) if self.archive else (self.path / name).open("rb")

    def read(self, name: str, most: int = MAX_INDEX_BYTES) -> bytes:
        with self.open(name) as file:
            content = file.read(most + 1)
        if len(content) > most:
            raise ValueError(f"{name} is larger than {most >> 20} MiB")
        return content


class Signers(NamedTuple):
    """Whose signature counts."""

    # The lines of an allowed-signers file.
    allowed: str
    variable: str


def signers_in(file: str) -> Signers:
    return Signers(read_text(located(file), "gpusec_bundle_signers"), "gpusec_bundle_signers")


def signers_of(policy: Mapping[str, Any]) -> Signers | None:
    """With none named, a run that signs takes only what its own key signed. It would otherwise vouch for anything."""
    if named := policy["gpusec_bundle_signers"]:
        return signers_in(named)
    if not policy["gpusec_bundle_signing_key"]:
        return None
    # A signature holds the public half, also of a key that only ssh-agent has. It follows "SSHSIG" and a version.
    signature = base64.b64decode(b"".join(sign(b"", policy["gpusec_bundle_signing_key"]).splitlines()[1:-1]))
    key = _ssh_string(signature[10:])
    line = f"{OWN_KEY} {_ssh_string(key).decode()} {base64.b64encode(key).decode()}"
    return Signers(line, OWN_KEY)


def _ssh_string(packed: bytes) -> bytes:
    return packed[4 : 4 + int.from_bytes(packed[:4], "big")]


def _signer(listing: bytes, signature: bytes, signers: Signers) -> str:
    """Who signed. Raises ValueError if none of them did."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "signers").write_text(signers.allowed + "\n", encoding="utf-8")
        Path(folder, "signature").write_bytes(signature)
        files = ("-f", f"{folder}/signers", "-s", f"{folder}/signature")
        found = _ssh_keygen("find-principals", *files)
        if found.returncode:
            raise ValueError(
                f"its signature is by no key in {signers.variable}. To accept another key, list it as NAME KEY-TYPE KEY "
                f"in the file that gpusec_bundle_signers names ({_complaint(found)})"
            )
        for name in found.stdout.decode(errors="replace").splitlines():
            if not _ssh_keygen("verify", "-n", NAMESPACE, "-I", name, *files, given=listing).returncode:
                return name
    raise ValueError(f"the signature does not fit {SUMS}")


def is_signed_by(path: Path, signers: Signers) -> bool:
    with contextlib.suppress(*DAMAGED, KeyError), contextlib.closing(Contents(path)) as contents:
        return bool(_signer(contents.read(SUMS), contents.read(SIGNATURE), signers))
    return False


def _differences(contents: Contents, entries: list[tuple[str, int, bool]], listing: bytes) -> Iterator[str]:
    signed = {name: digest for digest, name in re.findall(r"(?m)^([0-9a-f]{64})  (.+)$", listing.decode())}
    present = Counter(name for name, _size, _is_plain in entries)
    yield from (f"missing: {name}" for name in signed if name not in present)
    yield from (f"added a second time: {name}" for name, count in present.items() if count > 1)
    for name, _size, is_plain in entries:
        if name in (SUMS, SIGNATURE):
            continue
        if name not in signed:
            yield f"added: {name}"
            continue
        digest = None
        if is_plain:
            with contextlib.suppress(*DAMAGED), contents.open(name) as file:
                digest = sha256_of(file)
        if digest != signed[name]:
            yield f"altered: {name}"


def verify(path: Path, signers: Signers | None) -> str | None:
    """Gives the signer, or raises Invalid with each difference. With no `signers`, only the checksums are compared."""
    try:
        with contextlib.closing(Contents(path)) as contents:
            entries = list(contents.entries())
            if sum(size for _name, size, _is_plain in entries) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
            plain = {name for name, _size, is_plain in entries if is_plain}
            problems = [f"missing: {name}" for name in (SUMS, SIGNATURE) if name not in plain]
            if not problems:
                listing = contents.read(SUMS)
                signer = _signer(listing, contents.read(SIGNATURE), signers) if signers else None
                problems = list(_differences(contents, entries, listing))
    except DAMAGED as error:
        problems = [str(error)]
    if problems:
        raise Invalid(f"The bundle {path} does not verify:", *(ascii(problem)[1:-1] for problem in problems))
    return signer
