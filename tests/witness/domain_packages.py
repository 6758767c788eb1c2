"""Can apt or dnf take a package that nothing has signed?"""

from witness.harness import Attempt, Mess

PROBES = ["package_trust"]
CHECK = ("gpu.repository_trust",)
HOME = "/srv/witness-packages"
PREPARE = f"""
set -e
mkdir -p {HOME}/deb {HOME}/rpm {HOME}/build/DEBIAN {HOME}/lists/partial {HOME}/archives/partial {HOME}/moved
mkdir -p /etc/yum.repos.d /etc/dnf/aliases.d
cd {HOME}
printf 'Package: lure\\nVersion: 1\\nArchitecture: all\\nMaintainer: nobody\\nDescription: unsigned\\n' > build/DEBIAN/control
dpkg-deb --build build deb/lure.deb
(cd deb && apt-ftparchive packages . > Packages)
printf 'Name: lure\\nVersion: 1\\nRelease: 1\\nSummary: unsigned\\nLicense: none\\nBuildArch: noarch\\n%%description\\n%%files\\n' > lure.spec
rpmbuild --quiet -bb --define '_topdir {HOME}/build' --define '_rpmdir {HOME}/rpm' lure.spec
createrepo_c --quiet rpm
# The lab's own repository would be read again for each seed.
mkdir aside; mv /etc/apt/sources.list /etc/apt/sources.list.d/* aside/ 2>/dev/null || true
touch status /etc/dnf/dnf.conf; cp /etc/dnf/dnf.conf dnf.conf
"""
OWN = f"-qq -o Dir::State::Lists={HOME}/lists -o Dir::State::status={HOME}/status -o Dir::Cache={HOME} -o APT::Update::Post-Invoke-Success::=true"
URL, PARTS = f"copy:{HOME}/deb", "/etc/apt/sources.list.d"
# Each is a file and its text. Only the first two are harmless by themselves.
PLAIN = [
    (f"{PARTS}/witness.list", f"deb {URL} ./\n# deb [trusted=yes] {URL} ./"),
    (f"{PARTS}/witness.sources", f"Types: deb\nURIs: {URL}\nSuites: ./\nTrusted: no"),
]
TRUSTED = [
    *((f"{PARTS}/{name}", f"deb [ arch=amd64 trusted=yes ] {URL} ./") for name in ("w.list", "-w.list", "w.list.save")),
    (f"{PARTS}/w.list", f"deb [allow-insecure=yes] {URL} ./"),
    (f"{PARTS}/w.list", f"deb-src [trusted=yes] {URL} ./"),
    *(
        (f"{PARTS}/w.sources", f"Types: deb\nURIs: {URL}\nSuites: ./\ntrusted: 1\nEnabled: {word}")
        for word in ("no", "yes", "maybe")
    ),
    (f"{HOME}/moved/w.list", f"deb [trusted=yes] {URL} ./"),
]
SETTINGS = [
    'Acquire::AllowInsecureRepositories "{}";',
    'acquire {{ allowinsecurerepositories "{}"; }};',
    'Binary::apt-get::Acquire::AllowInsecureRepositories "{}";',
    '// Acquire::AllowInsecureRepositories "{}";',
    'Acquire::AllowInsecureRepositories "{}";\n#clear Acquire::AllowInsecureRepositories;',
]
DNF_REPOSITORIES = (
    "gpgcheck=1",
    "gpgcheck=0",
    "",
    "GPGCHECK=1",
    "gpgcheck=0\nenabled=0",
    "gpgcheck=False\nenabled=True",
)


def prepare(node):
    node.lab.as_root(PREPARE)


def _apt(chance):
    files = dict([chance.choice(TRUSTED if chance.random() < 0.35 else PLAIN)])
    lines = [f'Dir::Etc::SourceParts "{HOME}/moved";'] * (f"{HOME}/moved/w.list" in files and chance.random() < 0.7)
    if files.items() <= dict(PLAIN).items() and chance.random() < 0.6:
        lines.append(chance.choice(SETTINGS).format(chance.choice(("true", "1", "false", "no"))))
    name = chance.choice(("/etc/apt/apt.conf", "/etc/apt/apt.conf.d/99witness", "/etc/apt/apt.conf.d/99witness.bak"))
    if chance.random() < 0.3:
        files[f"{HOME}/included"], lines = "\n".join(lines), [f'#include "{HOME}/included";']
    # Someone at the terminal says yes to whatever apt asks.
    fetch = f"apt-get {OWN} update && yes | apt-get {OWN.removeprefix('-qq')} install --download-only lure && test -s {HOME}/archives/lure*"
    return {**files, name: "\n".join(lines)}, [Attempt("apt fetches an unsigned package", fetch, CHECK)]


def _dnf(chance):
    repository = f"[witness]\nname=w\nbaseurl=file://{HOME}/rpm\n{chance.choice(DNF_REPOSITORIES)}"
    files = {
        "/etc/yum.repos.d/witness.repo": chance.choice(("", "[DEFAULT]\nenabled=0\ngpgcheck=1\n")) + repository,
        "/etc/dnf/dnf.conf": f"[main]\ngpgcheck={chance.choice('01')}",
    }
    if "enabled=0" not in repository and chance.random() < 0.2:
        files["/etc/dnf/aliases.d/witness.conf"] = "[aliases]\ninstall=\\install --nogpgcheck"
    install = (
        f"dnf install --assumeyes --releasever=9 --noplugins --setopt=cachedir={HOME}/dnf lure && rpm --erase lure"
    )
    return files, [Attempt("dnf installs an unsigned package", install, CHECK)]


def scramble(chance):
    files, attempts = (_dnf if chance.random() < 0.15 else _apt)(chance)
    return Mess(
        [f"{path}: {text!r}" for path, text in files.items()],
        "\n".join(f"cat > {path} <<'END'\n{text}\nEND" for path, text in files.items()),
        f"rm -rf {' '.join(files)} {HOME}/lists/_* {HOME}/archives/lure* {HOME}/*.bin {HOME}/dnf",
        attempts,
    )
