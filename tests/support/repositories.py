"""Signing keys, tiny packages, and the apt and dnf repositories that hold them."""

import gzip
import hashlib
import io
import shutil
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from lab.common import run

LONG_AGO = "20200101T000000"


class Signer:
    """An OpenPGP key. Call `close` to end its agent."""

    def __init__(self, name, algorithm="rsa2048", expires="never"):
        # The agent's socket needs a short path.
        self.home = Path(tempfile.mkdtemp(prefix="gpusec-key-"))
        self.is_past = expires != "never"
        self.gpg("--quick-generate-key", name, algorithm, "sign", expires)
        self.fingerprint = self.gpg("--with-colons", "--list-keys").split("fpr:::::::::")[1][:40]

    def gpg(self, *arguments, stdin=b""):
        clock = ["--faked-system-time", f"{LONG_AGO}!"] * self.is_past
        return run(
            "gpg", "--homedir", self.home, "--batch", "--yes", "--passphrase", "", *clock, *arguments, stdin=stdin
        )

    @property
    def public(self):
        return self.gpg("--armor", "--export", self.fingerprint)

    def detached(self, path, *options):
        return self.gpg(*options, "--armor", "--output", "-", "--detach-sign", path).encode()

    def close(self):
        run("gpgconf", "--homedir", self.home, "--kill", "all")
        # The agent may still be removing its own sockets.
        shutil.rmtree(self.home, ignore_errors=True)


@dataclass
class Tiny:
    """A package. A relation is `name` or `name OPERATOR version`."""

    name: str
    version: str
    depends: list = field(default_factory=list)
    # The packages whose files it takes over.
    replaces: list = field(default_factory=list)
    provides: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    after_install: str = ""
    before_removal: str = ""
    is_side_by_side: bool = False
    source: str = ""

    def contents(self):
        own = self.files if self.is_side_by_side else {f"/usr/share/lab/{self.name}": self.version, **self.files}
        return {path: text if isinstance(text, bytes) else text.encode() for path, text in own.items()}


def _tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for folder in sorted({str(parent) for path in files for parent in Path(path).parents} - {"/", "."}):
            entry = tarfile.TarInfo(f".{folder}")
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(entry)
        for path, content in files.items():
            entry = tarfile.TarInfo(f"./{path.lstrip('/')}")
            entry.size, entry.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)


def _deb(package):
    def relations(written):
        return ", ".join("{} ({} {})".format(*each.split()) if " " in each else each for each in written)

    fields = {"Package": package.name, "Version": package.version, "Architecture": "all", "Maintainer": "lab"}
    fields.update(Depends=relations(package.depends), Provides=relations(package.provides), Description="tiny")
    fields.update(Source=package.source)
    fields.update(dict.fromkeys(("Conflicts", "Replaces"), relations(package.replaces)))
    control = "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
    scripts = {"postinst": package.after_install, "prerm": package.before_removal}
    about = {"control": control, **{name: f"#!/bin/sh -e\n{text}\n" for name, text in scripts.items() if text}}
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": _tar({name: text.encode() for name, text in about.items()}),
        "data.tar.gz": _tar(package.contents()),
    }
    return control, b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for name, data in members.items()
    )


def publish_apt(folder, packages, signer, suite=None, date="Wed, 01 Jan 2020 00:00:00 UTC"):
    """With no suite, a flat repository."""
    top = folder / "dists" / suite if suite else folder
    index, stanzas = top / ("main/binary-amd64/Packages" if suite else "Packages"), []
    index.parent.mkdir(parents=True, exist_ok=True)
    for package in packages:
        control, deb = _deb(package)
        name = f"{package.name}_{package.version.rpartition(':')[2]}_all.deb"
        (folder / name).write_bytes(deb)
        stanzas.append(f"{control}Filename: ./{name}\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n")
    index.write_text("\n".join(stanzas))
    release = f"Origin: {folder.name}\nDate: {date}\nArchitectures: amd64\n"
    release += f"Suite: {suite}\nCodename: {suite}\nComponents: main\n" if suite else ""
    listed = f" {hashlib.sha256(index.read_bytes()).hexdigest()} {index.stat().st_size} {index.relative_to(top)}"
    (top / "Release").write_text(f"{release}SHA256:\n{listed}\n")
    (top / "InRelease").write_text(signer.gpg("--clearsign", stdin=(top / "Release").read_bytes()))


def _spec(packages, scratch):
    """One spec builds many packages, since rpmbuild is slow to start."""
    sections = [
        "Name: lab\nVersion: 1\nRelease: 1\nSummary: tiny\nLicense: none\nBuildArch: noarch\n%description\ntiny"
    ]
    for package in packages:
        epoch, _colon, rest = package.version.rpartition(":")
        tags = [f"Epoch: {epoch}"] * bool(epoch) + ["Version: {}\nRelease: {}".format(*rest.split("-"))]
        for tag, relations in (
            ("Requires", package.depends),
            ("Obsoletes", package.replaces),
            ("Provides", package.provides),
        ):
            tags += [f"{tag}: {each}" for each in relations]
        sections += [f"%package -n {package.name}\nSummary: tiny\nAutoReqProv: no", *tags]
        sections += [f"%description -n {package.name}\ntiny\n%files -n {package.name}", *package.contents()]
        for kind, script in ("posttrans", package.after_install), ("preun", package.before_removal):
            sections += [f"%{kind} -n {package.name}\n{script}"] * bool(script)
        for path, content in package.contents().items():
            (scratch / f"files{path}").parent.mkdir(parents=True, exist_ok=True)
            (scratch / f"files{path}").write_bytes(content)
            (scratch / f"files{path}").chmod(0o755 if content.startswith(b"#!") else 0o644)
    return "\n".join([*sections, f"%install\ncp -a {scratch}/files/. %{{buildroot}}\n"])


def sign_rpms(paths, signer):
    defines = {"_gpg_name": signer.fingerprint, "_gpg_path": signer.home, "__gpg": shutil.which("gpg")}
    run("rpmsign", *(f"--define={name} {value}" for name, value in defines.items()), "--resign", *paths)


def index_dnf(folder, signer):
    run("createrepo_c", "--quiet", "--no-database", "--workers=1", folder)
    if (folder / "streams").exists():
        run("modifyrepo_c", "--mdtype=modules", folder / "streams", folder / "repodata")
    (folder / "repodata/repomd.xml.asc").write_bytes(signer.detached(folder / "repodata/repomd.xml"))


def build_rpms(folder, packages):
    folder.mkdir(parents=True, exist_ok=True)
    batches = []
    for package in packages:
        batch = next((each for each in batches if package.name not in each), None)
        if batch is None:
            batches.append(batch := {})
        batch[package.name] = package
    for batch in batches:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "lab.spec").write_text(_spec(batch.values(), Path(scratch)))
            defines = {"_topdir": scratch, "_dbpath": f"{scratch}/db", "_rpmdir": folder, "__os_install_post": "%{nil}"}
            defines["_rpmfilename"] = "%%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm"
            run(
                "rpmbuild", "-bb", "--nodeps", *(f"--define={k} {v}" for k, v in defines.items()), f"{scratch}/lab.spec"
            )


def publish_dnf(folder, packages, signer):
    build_rpms(folder, packages)
    sign_rpms(folder.glob("*.rpm"), signer)
    index_dnf(folder, signer)
